"""Prints the milliseconds that it takes to sum a file's array, or to save a .npy file as Zarr."""

import importlib
import os
import sys
import time
from pathlib import Path

import numpy as np

source, *target = sys.argv[1:]
suffix = Path(sys.argv[-1]).suffix
library = importlib.import_module(
    {".tif": "tifffile", ".h5": "h5py", ".zarr": "zarr", ".csv": "pandas"}[suffix]
)
start = time.perf_counter()
if target:
    stack = np.load(source)
    blosc = library.codecs.BloscCodec(cname="lz4", clevel=5, shuffle="shuffle")
    chunks = (1, stack.shape[1] // 2, stack.shape[2])
    library.create_array(target[0], data=stack, chunks=chunks, compressors=blosc, overwrite=True)
elif suffix == ".tif":
    library.imread(source, maxworkers=len(os.sched_getaffinity(0))).sum()
elif suffix == ".h5":
    library.File(source)["data"][...].sum()
elif suffix == ".zarr":
    library.open_array(source)[...].sum()
else:
    library.read_csv(source).to_numpy().sum()
print(1000 * (time.perf_counter() - start))
