"""The flat-field job as a script that holds one frame at a time."""

import csv
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage

dark, flat = (
    np.mean([tifffile.imread(file) for file in Path(kind).glob("*.tif")], axis=0, dtype=np.float32)
    for kind in ("dark", "flat")
)
span = flat - dark
Path("peer").mkdir(exist_ok=True)
peak = -np.inf
with open("peer/stats.csv", "w", newline="") as stats:
    table = csv.writer(stats)
    table.writerow(["file", "mean"])
    for file in sorted(Path("raw").glob("*.tif")):
        clean = ndimage.gaussian_filter(-np.log((tifffile.imread(file) - dark) / span), 2.0)
        assert np.isfinite(clean).all()
        peak = max(peak, clean.max())
        table.writerow([file.stem, clean.mean()])
        tifffile.imwrite(Path("peer") / file.name, clean)
print(peak)
