"""Values as bytes, which Dask neither searches nor opens, and of which workers on threads get copies."""

import io
import pickle
from typing import Any

import numpy as np

from popstrata_kernels.arrays import Array


def _laid_out(
    content: bytes, dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...]
) -> Array:
    reaches = [max(length - 1, 0) * stride for length, stride in zip(shape, strides, strict=True)]
    room = np.empty(sum(map(abs, reaches)) + dtype.itemsize, np.uint8)
    array: Array = np.ndarray(shape, dtype, room, -sum(reach for reach in reaches if reach < 0), strides)
    array[...] = np.frombuffer(content, dtype).reshape(shape)
    return array


class _Packer(pickle.Pickler):
    """Arrays keep their strides. Even an empty one's decide how a stack is laid out, and so is summed."""

    def reducer_override(self, value: object) -> Any:
        if type(value) is not np.ndarray or value.dtype.hasobject:
            return NotImplemented
        if value.flags.forc and min(value.shape, default=0) > 1:
            return NotImplemented
        return _laid_out, (value.tobytes(), value.dtype, value.shape, value.strides)


def pack(value: object) -> bytes:
    """For `pickle.loads`."""
    file = io.BytesIO()
    _Packer(file, pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()
