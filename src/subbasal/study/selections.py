"""The stored selection of one eye's frames."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from subbasal.study.record_files import (
    copy_validated,
    find_record,
    lock_record,
    read_record,
    update_record,
    write_record,
)
from subbasal.study.records import FrameKey, FrameRecord, Selection, StackRecord


class SelectionStore:
    """Reads and writes the selection of the eye that ``records`` show.

    It is stored twice: under the stack ids, which outlasts a change of the patient's name, and
    under the eye, which outlasts the addition of a stack.
    """

    def __init__(
        self,
        study_directory: Path,
        records: Sequence[StackRecord],
        frame_keys: Collection[FrameKey],
    ) -> None:
        self._directory = study_directory / "selections"
        self._frame_keys = frame_keys
        self._stack_ids = [record.id for record in records]
        self._paths = [
            self._get_path("stacks", *sorted(self._stack_ids)),
            self._get_path("eye", *records[0].eye_key),
        ]

    def read_selection(self) -> Selection | None:
        """Return the stored selection, unless there is none whose frames the eye still has."""
        for path in self._paths:
            selection = find_record(path, Selection)
            if selection and all(
                key in self._frame_keys for slot in selection.slots for key in slot
            ):
                return selection
        return None

    def write_selection(self, selection: Selection, expected: Selection | None) -> Selection:
        """Store ``selection`` if the stored one is still ``expected``. Return what is stored."""
        with lock_record(self._paths[0]):
            current = self.read_selection()
            if current is not None and current != expected:
                return current
            for path in self._paths:
                if selection != (previous := find_record(path, Selection)):
                    write_record(path, selection, previous or Selection())
        return selection

    def read_manual_choices(self) -> Selection:
        """Return the frames that graders added or declined, under any grouping of the stacks."""
        paths = [
            *self._paths,
            *(self._get_path("stacks", stack_id) for stack_id in self._stack_ids),
        ]
        selections = [read_record(path, Selection) for path in reversed(paths)]
        is_added = {
            key: key in selection.added
            for selection in selections
            for key in (*selection.added, *selection.declined)
            if key in self._frame_keys
        }
        added = tuple(key for key in is_added if is_added[key])
        declined = tuple(key for key in is_added if not is_added[key])
        return Selection(slots=tuple((key,) for key in added), added=added, declined=declined)

    def append_manual_choices(
        self, added: Sequence[FrameKey], declined: Sequence[FrameKey]
    ) -> None:
        """Add frames to the stored selection, and decline others."""

        def append_choices(selection: Selection) -> Selection:
            return copy_validated(
                selection,
                slots=(*selection.slots, *((key,) for key in added)),
                added=(*selection.added, *added),
                declined=(*selection.declined, *declined),
            )

        update_record(self._paths[0], Selection, append_choices)

    def _get_path(self, *key: str) -> Path:
        digest = hashlib.sha256("\0".join(key).encode()).hexdigest()
        return self._directory / f"{digest[:16]}.json"


def transfer_selection_choices(
    study_directory: Path,
    source: StackRecord,
    target: StackRecord,
    frames: Mapping[FrameRecord, FrameRecord],
) -> None:
    """Copy graders' additions and declines of ``frames`` from ``source`` to ``target``."""
    new_keys = {(source.id, old.id): (target.id, new.id) for old, new in frames.items()}
    choices = SelectionStore(study_directory, [source], new_keys).read_manual_choices()
    if choices.added or choices.declined:
        added, declined = (
            tuple(new_keys[key] for key in keys) for keys in (choices.added, choices.declined)
        )
        SelectionStore(study_directory, [target], ()).append_manual_choices(added, declined)
