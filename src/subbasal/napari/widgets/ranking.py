"""The list of screened frames, with their probabilities, decisions and thumbnails."""

from collections.abc import Sequence
from typing import Any

from qtpy.QtCore import QAbstractListModel, QModelIndex, QObject, Qt
from qtpy.QtGui import QImage, QPixmap

from subbasal.core.errors import StudyError
from subbasal.core.labels import GrayImage
from subbasal.imaging.resampling import resize_image
from subbasal.napari.jobs import DebouncedJob, Job, JobFunction, JobManager
from subbasal.screening.scoring import needs_review
from subbasal.study.records import FrameKey
from subbasal.workflows.screening import ScreenedFrame, ScreeningResult

THUMBNAIL_SIZE_PX = 56
_MAX_CACHED_THUMBNAILS = 200
_MAX_PENDING_THUMBNAILS = 40
_THUMBNAIL_DELAY_MS = 30


class RankingModel(QAbstractListModel):
    """A list model of frames from a `ScreeningResult`. A job reads the thumbnails on display."""

    def __init__(self, jobs: JobManager, parent: QObject) -> None:
        super().__init__(parent)
        self.frames: Sequence[ScreenedFrame] = ()
        self._result: ScreeningResult | None = None
        self._confidence = 0.0
        self._rows: dict[FrameKey, int] = {}
        self._decisions: dict[FrameKey, bool | None] = {}  # Those made since the screening.
        self._thumbnails: dict[FrameKey, QPixmap] = {}
        self._pending_frames: dict[FrameKey, ScreenedFrame] = {}
        self._placeholder = QPixmap(THUMBNAIL_SIZE_PX, THUMBNAIL_SIZE_PX)
        self._placeholder.fill(Qt.GlobalColor.transparent)
        self._thumbnail_job = DebouncedJob(
            jobs,
            "Reading thumbnails",
            self._create_thumbnail_function,
            self._on_thumbnails_read,
            delay_ms=_THUMBNAIL_DELAY_MS,
        )

    def set_result(self, result: ScreeningResult | None) -> None:
        """Empty the list, and take its names and images from ``result`` from now on."""
        self.set_frames((), self._confidence)
        self._result = result
        self._decisions.clear()
        self._thumbnails.clear()

    def set_frames(self, frames: Sequence[ScreenedFrame], confidence: float) -> None:
        """List ``frames``, and flag those whose confidence is below ``confidence``."""
        self.beginResetModel()
        self.frames, self._confidence = frames, confidence
        self._rows = {_get_key(frame): row for row, frame in enumerate(frames)}
        self._pending_frames.clear()
        self._thumbnail_job.cancel()
        self.endResetModel()

    def find_row(self, key: FrameKey) -> int | None:
        """Return the row of a frame, or None if it is not listed."""
        return self._rows.get(key)

    def set_decision(self, key: FrameKey, is_confirmed: bool | None) -> None:
        """Show that a frame's microneuroma is confirmed, denied or undecided."""
        self._decisions[key] = is_confirmed
        self._emit_row_changed(key)

    def rowCount(self, parent: Any = None) -> int:
        """Return the number of listed frames."""
        return len(self.frames)

    def data(self, model_index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        """Return a row's text or thumbnail."""
        frame = self.frames[model_index.row()]
        if role == Qt.ItemDataRole.DecorationRole:
            return self._get_thumbnail(frame)
        if role != Qt.ItemDataRole.DisplayRole or self._result is None:
            return None
        flag = "needs a person" if needs_review(frame.probability, self._confidence) else ""
        is_confirmed = self._decisions.get(_get_key(frame), frame.is_confirmed)
        status = {True: "confirmed", False: "denied", None: flag}[is_confirmed]
        formatter = self._result.name_formatter
        frame_name = formatter.format_frame(frame.frame, frame.frame_number)
        stack_name = formatter.format_stack(frame.stack)
        return f"{frame.probability:.2f}  {status}\n{stack_name}, {frame_name}"

    def _get_thumbnail(self, frame: ScreenedFrame) -> QPixmap:
        key = _get_key(frame)
        if key not in self._thumbnails and key not in self._pending_frames:
            self._pending_frames[key] = frame
            self._thumbnail_job.request()
        return self._thumbnails.get(key, self._placeholder)

    def _create_thumbnail_function(self) -> JobFunction | None:
        if (result := self._result) is None:
            return None
        # Rows that were requested earlier have been scrolled out of view.
        frames = dict(list(self._pending_frames.items())[-_MAX_PENDING_THUMBNAILS:])
        self._pending_frames = dict(frames)

        def read_thumbnails(job: Job) -> dict[FrameKey, GrayImage | None]:
            thumbnails: dict[FrameKey, GrayImage | None] = {}
            for key, frame in frames.items():
                job.report_progress(len(thumbnails), len(frames))
                thumbnails[key] = _read_thumbnail(result, frame)
            return thumbnails

        return read_thumbnails

    def _on_thumbnails_read(self, images: dict[FrameKey, GrayImage | None]) -> None:
        self._pending_frames.clear()
        if len(self._thumbnails) > _MAX_CACHED_THUMBNAILS:
            self._thumbnails.clear()
        for key, image in images.items():
            self._thumbnails[key] = self._placeholder if image is None else _create_pixmap(image)
            self._emit_row_changed(key)

    def _emit_row_changed(self, key: FrameKey) -> None:
        if (row := self.find_row(key)) is not None:
            self.dataChanged.emit(self.index(row), self.index(row))


def _get_key(frame: ScreenedFrame) -> FrameKey:
    return frame.stack.id, frame.frame.id


def _read_thumbnail(result: ScreeningResult, frame: ScreenedFrame) -> GrayImage | None:
    try:
        image = result.name_formatter.read_image(result.study.open_stack(frame.stack), frame.frame)
    except StudyError:
        return None
    return resize_image(image, (THUMBNAIL_SIZE_PX, THUMBNAIL_SIZE_PX))


def _create_pixmap(image: GrayImage) -> QPixmap:
    height, width = image.shape
    qt_image = QImage(image.tobytes(), width, height, width, QImage.Format.Format_Grayscale8)
    return QPixmap.fromImage(qt_image.copy())  # QImage does not own the buffer that it is given.
