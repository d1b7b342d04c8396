"""Arrays on their way to and from the worker; engine/batch/shared_arrays.hpp has the layout.

An input is copied once, into shared memory that the worker maps. The worker copies a result once,
into shared memory that becomes the array.
"""

import contextlib
import ctypes
import json
import mmap
import os
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Union

import numpy as np

from ._results import Invalid

Value = Union[np.ndarray, "dict[str, np.ndarray]"]

ALIGNMENT = 1 << 16
PIECE_BYTES = 1 << 20

# Python's own mmap holds a descriptor for each mapping, and a thousand results would use them up.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


class Memory(NamedTuple):
    descriptor: int
    path: str


@contextlib.contextmanager
def shared_memory() -> Iterator[Memory]:
    descriptor = os.memfd_create("flowrun")
    try:
        os.fchmod(descriptor, 0o600)
        yield Memory(descriptor, f"/proc/{os.getpid()}/fd/{descriptor}")
    finally:
        os.close(descriptor)


def _append(array: np.ndarray, memory: Memory) -> int:
    """Writes the elements in C order and in this machine's byte order, and returns their offset."""
    start = offset = os.fstat(memory.descriptor).st_size
    os.ftruncate(memory.descriptor, start + (array.nbytes // ALIGNMENT + 1) * ALIGNMENT)
    pieces: Any = [array.reshape(-1)] if array.flags.c_contiguous else None
    if pieces is None or not array.dtype.isnative:
        pieces = np.nditer(
            array,
            flags=["buffered", "external_loop", "zerosize_ok"],
            op_dtypes=array.dtype.newbyteorder("="),
            order="C",
            buffersize=PIECE_BYTES // array.itemsize,
        )
    for piece in pieces:
        rest = np.ascontiguousarray(piece).view(np.uint8).data
        while rest:
            written = os.pwrite(memory.descriptor, rest, offset)
            rest = rest[written:]
            offset += written
    return start


def _column(label: str, name: str, values: Any, memory: Memory) -> "dict[str, Any]":
    if np.ma.is_masked(values):
        raise Invalid(f"{label} has masked elements; give their value with filled(), such as nan")
    array = np.asarray(values)
    if name and array.ndim == 1 and array.dtype.kind in "UTO":
        texts = array.tolist()
        if all(isinstance(text, str) for text in texts):
            return {"name": name, "texts": texts}
    marks = {"date": True} if name and array.dtype.kind == "M" else {}
    if marks:
        array = (array - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if array.dtype.kind not in "biufc":
        raise Invalid(f"{label} holds {array.dtype} and no numbers; convert it with astype")
    offset = _append(array, memory)
    return {"name": name, "dtype": array.dtype.name, "shape": array.shape, "offset": offset} | marks


def given_inputs(inputs: Mapping[str, Any], memory: Memory) -> str:
    listed: dict[str, Any] = {}
    for name, value in inputs.items():
        label = f"the input '{name}'"
        if isinstance(value, (str, os.PathLike)):
            listed[name] = {"path": os.path.abspath(value)}
        elif isinstance(value, Mapping) or hasattr(value, "columns"):  # the latter is a DataFrame
            listed[name] = [
                _column(f"'{key}' of {label}", str(key), column, memory)
                for key, column in value.items()
            ]
            if not listed[name] or "" in value:
                raise Invalid(f"{label} is a table, so it needs columns with names")
        else:
            listed[name] = [_column(label, "", value, memory)]
    # Nothing tells later whether the arrays were the same, so each call counts as another job.
    return json.dumps({"file": memory.path, "inputs": listed, "call": os.urandom(8).hex()})


def _array(column: "dict[str, Any]", memory: Memory) -> np.ndarray:
    dtype = np.dtype(column["dtype"])
    size = dtype.itemsize
    for length in column["shape"]:
        size *= length
    if size < PIECE_BYTES:
        array = np.empty(column["shape"], dtype)
        os.preadv(memory.descriptor, [array.reshape(-1).view(np.uint8).data], column["offset"])
        return array
    # It is private, so that a forked process gets a copy of its own, as of any array.
    rights = mmap.PROT_READ | mmap.PROT_WRITE
    start = _libc.mmap(None, size, rights, mmap.MAP_PRIVATE, memory.descriptor, column["offset"])
    if start == ctypes.c_void_p(-1).value:
        raise MemoryError(f"cannot map a result: {os.strerror(ctypes.get_errno())}")
    block = (ctypes.c_char * size).from_address(start)
    weakref.finalize(block, _libc.munmap, start, size).atexit = False
    return np.frombuffer(block, dtype).reshape(column["shape"])


def _kept_column(column: "dict[str, Any]", memory: Memory) -> np.ndarray:
    array = _array(column, memory)
    if "words" in column:
        return np.array(column["words"], dtype=str)[array]
    return np.rint(array * 1e6).astype("datetime64[us]") if "date" in column else array


def kept_values(listing: str, memory: Memory) -> "dict[str, Value]":
    values: dict[str, Value] = {}
    for entry in map(json.loads, listing.split("\n")[:-1]):
        columns = {column["name"]: _kept_column(column, memory) for column in entry["value"]}
        values[entry["name"]] = columns.get("", columns)
    return values
