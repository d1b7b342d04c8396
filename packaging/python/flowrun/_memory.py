"""Arrays on their way to and from the worker; engine/batch/shared_arrays.hpp has the layout.

An input is copied once, into shared memory that the worker maps. The worker copies a result once,
into shared memory that becomes the array.
"""

import contextlib
import ctypes
import datetime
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


class Results(dict[str, np.ndarray]):
    """The named results of a group, a loop or a function, which unlike a table have no rows."""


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
    is_bool = array.dtype.kind == "b"
    if pieces is None or not array.dtype.isnative or is_bool:
        pieces = np.nditer(
            array,
            flags=["buffered", "external_loop", "zerosize_ok"],
            op_dtypes=array.dtype.newbyteorder("="),
            order="C",
            buffersize=PIECE_BYTES // array.itemsize,
        )
    for piece in pieces:
        octets = np.ascontiguousarray(piece).view(np.uint8)
        # NumPy takes any byte but 0 for True, and Pillow's bitmaps have 255.
        rest = (np.minimum(octets, 1) if is_bool else octets).data
        while rest:
            written = os.pwrite(memory.descriptor, rest, offset)
            rest = rest[written:]
            offset += written
    return start


def _is_missing(item: Any) -> bool:
    # pandas' NA and NaT are known by their names, so that it need not be imported.
    is_nan = isinstance(item, float) and item != item
    return item is None or is_nan or type(item).__name__ in ("NAType", "NaTType")


def _texts(array: np.ndarray) -> "list[str] | None":
    """As from a file, a missing text is an empty one."""
    if array.ndim != 1 or array.dtype.kind not in "SUTO":
        return None
    items = [item.decode() if isinstance(item, bytes) else item for item in array.tolist()]
    texts = ["" if _is_missing(item) else item for item in items]
    return texts if all(isinstance(text, str) for text in texts) else None


def _seconds(array: np.ndarray) -> "np.ndarray | None":
    """Of dates, since 1970. Those without a time zone are in UTC."""
    if array.dtype.kind == "O" and array.ndim == 1:
        items = [None if _is_missing(item) else item for item in array.tolist()]
        if not all(item is None or isinstance(item, datetime.date) for item in items):
            return None
        for k, item in enumerate(items):
            if isinstance(item, datetime.datetime) and item.tzinfo:
                items[k] = item.astimezone(datetime.timezone.utc).replace(tzinfo=None)
        array = np.array(items, "datetime64[us]")
    if array.dtype.kind != "M":
        return None
    return (array - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _column(label: str, name: str, values: Any, memory: Memory) -> "dict[str, Any]":
    if values is None:
        raise Invalid(f"{label} is None; where an argument takes None, write that in its place")
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise Invalid(f"{label} has masked elements; give their value with filled(), such as nan")
    try:
        array = np.asarray(values)
        texts = _texts(array) if name else None
    except (TypeError, ValueError) as fault:
        raise Invalid(f"{label} is no array: {fault}") from None
    if texts is not None:
        return {"name": name, "texts": texts}
    column: dict[str, Any] = {"name": name}
    if name and (seconds := _seconds(array)) is not None:
        array, column["date"] = seconds, True
    if array.dtype.kind not in "biufc":
        raise Invalid(f"{label} holds {array.dtype} and no numbers; convert it with astype")
    offset = _append(array, memory)
    return column | {"dtype": array.dtype.name, "shape": array.shape, "offset": offset}


def _columns_of(value: Any) -> "list[tuple[str, Any]] | None":
    """Of a dict, a DataFrame or a structured array."""
    if isinstance(value, Mapping) or hasattr(value, "columns"):
        keys = value if isinstance(value, Mapping) else value.columns
        return [(str(key), value[key]) for key in keys]
    fields = getattr(getattr(value, "dtype", None), "names", None)
    return [(field, value[field]) for field in fields] if fields else None


def given_inputs(inputs: Mapping[str, Any], memory: Memory) -> str:
    listed: dict[str, Any] = {}
    for name, value in inputs.items():
        label = f"the input '{name}'"
        if isinstance(value, (str, os.PathLike)):
            listed[name] = {"path": os.path.abspath(value)}
        elif (columns := _columns_of(value)) is not None:
            if not columns or len({key for key, _ in columns if key}) < len(columns):
                raise Invalid(f"{label} is a table, so it needs columns, each with its own name")
            listed[name] = [
                _column(f"'{key}' of {label}", key, column, memory) for key, column in columns
            ]
        else:
            listed[name] = [_column(label, "", value, memory)]
    # Nothing tells later whether the arrays were the same, so each call counts as another job.
    given = {"file": memory.path, "inputs": listed, "call": os.urandom(8).hex()}
    return json.dumps(given, ensure_ascii=False)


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
        values[entry["name"]] = columns.get("", columns if entry["table"] else Results(columns))
    return values
