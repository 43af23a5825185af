"""What is known of a scan when it is matched against a study's stacks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from subbasal.core.labels import GrayImage
from subbasal.study.images import compute_digest
from subbasal.study.records import ExportOrigin


class FrameDigest(NamedTuple):
    """A frame of a scan.

    A frame of one grey value is not distinctive: it could be from any scan. ``was_stored``
    says that the study held its image before this scan was copied.
    """

    name: str
    digest: str
    is_distinctive: bool
    was_stored: bool = False

    @classmethod
    def from_image(
        cls, name: str, image: GrayImage, digest: str | None = None, was_stored: bool = False
    ) -> "FrameDigest":
        """Describe ``image``, computing its digest unless that is given."""
        return cls(
            name, digest or compute_digest(image), bool(image.min() < image.max()), was_stored
        )


@dataclass(frozen=True, eq=False)
class ScanManifest:
    """A scan to be added to a study.

    Attributes
    ----------
    has_frame_names
        Whether the frames' names are their files' names, and so replace stored ones.
    is_complete
        Whether ``frames`` are all that ``location`` holds of the scan.
    restores_removed
        Whether the user asked for this very scan, so that its stack returns if it was removed.
    exported_stack
        The stack in another study that it is an export of.
    """

    name: str
    shape: tuple[int, ...]
    frames: Sequence[FrameDigest]
    hrt_prefix: str = ""
    has_frame_names: bool = True
    location: Path | None = None
    is_complete: bool = False
    restores_removed: bool = True
    exported_stack: ExportOrigin | None = None

    @cached_property
    def digests(self) -> set[str]:
        """The digests that identify the scan: the distinctive ones, if there are any."""
        return self.distinctive_digests or {frame.digest for frame in self.frames}

    @cached_property
    def distinctive_digests(self) -> set[str]:
        """The digests of the frames that have more than one grey value."""
        return {frame.digest for frame in self.frames if frame.is_distinctive}
