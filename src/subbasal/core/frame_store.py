"""Stacks of frames that are read on demand, and indexed like NumPy arrays."""

import copy
import math
from collections.abc import Callable, Iterator
from typing import Any, Protocol, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from subbasal.core.errors import InputError, StudyError

FrameReader = Callable[[int], NDArray[np.uint8]]
"""Returns the frame (h, w) at an index. It may be called from several threads."""

CACHE_PIXEL_COUNT = 2**26
"""The size of one stack's cache of decoded frames: 455 frames of 384 px."""

_ARRAY_METHODS = frozenset({"all", "any", "astype", "copy", "max", "mean", "min", "reshape", "sum"})
_FrameSelection = tuple[int, Any, Any]
"""A frame index, a key into the result, and the corresponding key into that frame."""


class FrameStore(Protocol):
    """The uint8 frames of a stack. An array of shape (n, h, w) satisfies this protocol."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The frame count, height and width."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> NDArray[np.uint8]: ...


class LazyFrameStore(NDArrayOperatorsMixin):
    """A read-only `FrameStore` that reads only the frames that an index expression selects.

    It can be the data of a napari layer. Indexing always returns a copy. Operators, NumPy
    functions and reductions such as ``max`` read every frame.

    Parameters
    ----------
    read_frame
        Returns one frame. Its exceptions propagate to the code that indexes the store.
    shape
        (n, h, w).
    """

    dtype = np.dtype(np.uint8)

    def __init__(self, read_frame: FrameReader, shape: tuple[int, ...]) -> None:
        self._read_frame = read_frame
        self.shape = shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of pixels in all frames."""
        return math.prod(self.shape)

    def create_view(self, shape: tuple[int, ...]) -> Self:
        """Return a view whose leading axes differ, such as (1, n, h, w) or, if n is 1, (h, w)."""
        if shape[-2:] != self.shape[-2:] or math.prod(shape) != self.size:
            raise ValueError(f"shape must hold the same frames as {self.shape}, got {shape}.")
        view = copy.copy(self)
        view.shape = shape
        return view

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of shape {self.shape}>"

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[NDArray[np.uint8]]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> NDArray[np.uint8]:
        result = np.empty(self._broadcast(0)[key].shape, self.dtype)
        for index, result_key, frame_key in self._split_key(key):
            result[result_key] = self._get_frame(index)[frame_key]
        return result[()]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("copy must not be False: a frame store has no array to share.")
        return np.asarray(self[...], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if "out" in options or method == "at":
            return NotImplemented  # It would modify a temporary array.
        arrays = [
            np.asarray(operand) if isinstance(operand, LazyFrameStore) else operand
            for operand in inputs
        ]
        return getattr(ufunc, method)(*arrays, **options)

    def __deepcopy__(self, memo: object) -> NDArray[np.uint8]:
        # napari duplicates a layer with deepcopy, and a duplicate must not follow later edits.
        return self[...]

    def __getattr__(self, name: str) -> Any:
        if name not in _ARRAY_METHODS:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")
        return lambda *arguments, **options: getattr(self[...], name)(*arguments, **options)

    def _get_frame(self, index: int) -> NDArray[np.uint8]:
        return self._read_frame(index)

    def _broadcast(self, values: Any) -> NDArray[Any]:
        return np.broadcast_to(values, self.shape)

    def _split_key(self, key: Any) -> Iterator[_FrameSelection]:
        """Split an index expression into one selection for each frame that it touches."""
        *leading_shape, height, width = self.shape
        frame_indices = np.arange(math.prod(leading_shape)).reshape(leading_shape)
        if (axis_keys := _expand_basic_key(key, self.ndim)) is not None:
            for position, index in np.ndenumerate(frame_indices[axis_keys[:-2]]):
                yield int(index), position, axis_keys[-2:]
            return
        # Advanced indexing: NumPy applies the key to the coordinates of every pixel.
        indices, rows, columns = (
            self._broadcast(coordinates)[key]
            for coordinates in (frame_indices[..., None, None], *np.ogrid[:height, :width])
        )
        for index in np.unique(indices):
            mask = indices == index
            yield int(index), mask, (rows[mask], columns[mask])


class EditableFrameStore(LazyFrameStore):
    """A `LazyFrameStore` that can be assigned to.

    A modified frame stays in memory, outside any cache, until its owner has saved it and calls
    `release_frame`. Views from `create_view` share the modified frames.
    """

    def __init__(self, read_frame: FrameReader, shape: tuple[int, ...]) -> None:
        super().__init__(read_frame, shape)
        self._modified_frames: dict[int, NDArray[np.uint8]] = {}

    @property
    def modified_indices(self) -> set[int]:
        """The indices of the frames that were modified and are not released yet."""
        return set(self._modified_frames)

    def release_frame(self, index: int) -> None:
        """Drop the modified copy of a frame, so that ``read_frame`` supplies it again."""
        self._modified_frames.pop(index, None)

    def __setitem__(self, key: Any, values: Any) -> None:
        values = np.broadcast_to(np.asarray(values, self.dtype), self._broadcast(0)[key].shape)
        for index, values_key, frame_key in self._split_key(key):
            frame = self._get_frame(index)
            if not np.array_equal(frame[frame_key], values[values_key]):
                if index not in self._modified_frames:
                    frame = self._modified_frames[index] = frame.copy()
                frame[frame_key] = values[values_key]

    def _get_frame(self, index: int) -> NDArray[np.uint8]:
        frame = self._modified_frames.get(index)
        return self._read_frame(index) if frame is None else frame


def get_cache_capacity(shape: tuple[int, ...]) -> int:
    """Return how many frames of a stack of ``shape`` fit in `CACHE_PIXEL_COUNT`, at least 1."""
    return max(CACHE_PIXEL_COUNT // math.prod(shape[-2:]), 1)


def blank_unreadable_frames(
    frames: FrameStore, on_error: Callable[[str], object]
) -> LazyFrameStore:
    """Return a view of ``frames`` for display, in which a frame that cannot be read is black.

    Parameters
    ----------
    frames
        Shape (n, h, w).
    on_error
        Called with each distinct error message, once.
    """
    reported_messages = set()

    def read_frame(index: int) -> NDArray[np.uint8]:
        try:
            return frames[index]
        except (InputError, StudyError, OSError) as error:
            if (message := str(error)) not in reported_messages:
                reported_messages.add(message)
                on_error(message)
            return np.zeros(frames.shape[1:], np.uint8)

    return LazyFrameStore(read_frame, frames.shape)


def _expand_basic_key(key: Any, ndim: int) -> tuple[int | slice, ...] | None:
    """Return one integer or slice for each axis, or None if ``key`` has other elements."""
    items = list(key) if isinstance(key, tuple) else [key]
    position = next((index for index, item in enumerate(items) if item is Ellipsis), len(items))
    before, after = items[:position], items[position + 1 :]
    items = [*before, *[slice(None)] * (ndim - len(before) - len(after)), *after]
    is_basic = all(type(item) in (int, slice) or isinstance(item, np.integer) for item in items)
    return tuple(items) if is_basic else None
