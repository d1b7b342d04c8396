"""The plate job as a scikit-image script, for the images that its argument matches."""

import csv
import sys
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.measure import regionprops_table

PROPERTIES = ("label", "area", "centroid", "intensity_mean")

Path("labels").mkdir(exist_ok=True)
with open("cells.csv", "w", newline="") as file:
    table = csv.writer(file)
    table.writerow(["file", "index", "label", "area", "centroid_0", "centroid_1", "intensity_mean"])
    for index, path in enumerate(sorted(Path().glob(sys.argv[1]))):
        image = tifffile.imread(path)
        smooth = ndimage.gaussian_filter(image, 2, output=np.float32)
        labels, _ = ndimage.label(ndimage.binary_fill_holes(smooth > threshold_otsu(smooth)))
        rows = zip(*regionprops_table(labels, image, PROPERTIES).values(), strict=True)
        table.writerows((path.stem, index, *row) for row in rows if row[1] >= 30)
        tifffile.imwrite(Path("labels") / path.name, labels)
