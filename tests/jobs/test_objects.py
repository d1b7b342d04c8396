"""Tables of objects and lists of peaks, against scikit-image."""

import csv

import numpy as np
import pytest
import scipy.ndimage as nd
import skimage
import tifffile
from harness import BACKENDS, assert_matches
from oracle import assert_like_numpy, blobs, sample

rng = np.random.default_rng(18)
SOLID = (
    *("label", "area", "bbox", "centroid", "centroid_weighted", "equivalent_diameter_area"),
    *("intensity_mean", "intensity_min", "intensity_max", "intensity_std"),
    *("axis_major_length", "axis_minor_length"),
)
FLAT = (*SOLID, "eccentricity", "orientation", "perimeter")


def measured(lab, backend, labels, image, properties, spacing=None):
    job = {
        "inputs": {"labels": "labels.npy", "image": "image.npy"},
        "outputs": {"t.npz": f"regionprops_table(labels, image, {properties}, spacing={spacing})"},
    }
    outcome = lab.run(job, backend=backend, arrays={"labels": labels, "image": image})
    return dict(np.load(outcome.succeeded().out / "t.npz"))


def assert_like_scikit_image(lab, backend, labels, image, properties, spacing=None, atol=1e-9):
    actual = measured(lab, backend, labels, image, properties, spacing)
    expected = skimage.measure.regionprops_table(
        labels, image.astype("f8"), properties, spacing=spacing, separator="_"
    )
    assert list(actual) == list(expected)
    for name, column in expected.items():
        assert_matches(actual[name], column, rtol=1e-9, atol=atol, what=name)


# Each column is a program or two, which PoCL takes a second to compile.
not_on_pocl = pytest.mark.parametrize("backend", [b for b in BACKENDS if b != "opencl-cpu"])


@not_on_pocl
def test_every_property_of_an_image(lab, backend):
    labels = nd.label(blobs((70, 93)))[0]
    labels[labels == 3] = 0
    labels[30:40, 20:60] = 77
    image = rng.integers(1, 65536, labels.shape, "u2")
    assert_like_scikit_image(lab, backend, labels, image, FLAT, atol=1e-6)


@not_on_pocl
def test_every_property_of_a_volume(lab, backend):
    labels = nd.label(nd.gaussian_filter(rng.normal(size=(12, 20, 25)), 1) > 0.15)[0].astype("u1")
    image = rng.random(labels.shape, "f4")
    assert_like_scikit_image(lab, backend, labels, image, SOLID, (2.5, 0.5, 1), atol=1e-6)


def test_spacing_channels_and_earlier_names(lab):
    labels = nd.label(blobs((40, 50)))[0]
    image = rng.random((40, 50, 3))
    properties = ("mean_intensity", "intensity_std", "centroid_weighted", "perimeter", "area")
    assert_like_scikit_image(lab, "eigen", labels, image, properties, (0.25, 0.25))
    assert_like_scikit_image(lab, "eigen", labels, image, ("orientation",), (3, 1))


def test_thin_and_symmetric_objects_far_from_the_origin(lab):
    labels, k = np.zeros((30, 40_000), "i4"), np.arange(7)
    labels[1 + 3 * k, 39_900 + k], labels[k, 39_920 - k], labels[k, 39_930 + k] = 1, 2, 3
    labels[20, 39_990], labels[9:13, 39_970:39_974] = 4, 5
    assert_like_scikit_image(lab, "eigen", labels, labels, FLAT, atol=1e-6)


@not_on_pocl
def test_labels_far_apart_and_none(lab, backend):
    labels = np.array([[0, 2**50, 2**50], [7, -4, 2**31]])
    table = measured(lab, backend, labels, labels, ("label", "area"))
    assert table["label"].tolist() == [7, 2**31, 2**50] and table["area"].tolist() == [1, 1, 2]
    table = measured(lab, backend, labels * 0, labels, ("label", "centroid", "perimeter"))
    assert [column.shape for column in table.values()] == [(0,)] * 4


def test_one_object_does_not_spoil_another(lab):
    """Neither a NaN, nor a value that is 10^40 times as large. Backends give the same bits."""
    labels = np.repeat(np.arange(1, 5), 5000).reshape(100, 200)
    image = rng.random(labels.shape, "f4") * np.float32([0, 1, 1, 1e-20, 1e20])[labels]
    image[0, 0], image[25, 0] = np.nan, np.inf
    first, second = (
        measured(lab, backend, labels, image, ("intensity_mean",))["intensity_mean"]
        for backend in (BACKENDS[0], BACKENDS[-1])
    )
    assert_matches(first, image.reshape(4, -1).mean(1, dtype="f8"), rtol=1e-11)
    assert first.tobytes()[8:] == second.tobytes()[8:]


PEAKS = """
    peak_local_max(x)
    peak_local_max(x, 4, threshold_rel=0.9, exclude_border=(0, 9))
    peak_local_max(x, 3, 0.52, exclude_border=False, num_peaks=5)
    peak_local_max(x, 6, footprint=ones((3, 3)), p_norm=2)
    peak_local_max(x, 2, 9)
    peak_local_max(x * 0)
    peak_local_max(x[5], 3)
    peak_local_max(steps, 3)
    peak_local_max(steps, 5, footprint=ones((1, 1)), p_norm=2, exclude_border=0)
    peak_local_max(int8(v), 3, footprint=ones((3, 3, 3)), p_norm=1)
    peak_local_max(x, 17, labels=m, exclude_border=False)
    peak_local_max(v, 2)
    peak_local_max(distance_transform_edt(m), 5)
    peak_local_max(distance_transform_edt(m), footprint=ones((3, 3)), labels=m)
    peak_local_max(distance_transform_edt(m), 4, labels=label(m))
    peak_local_max(x, 2, labels=label(m), num_peaks_per_label=1)
    peak_local_max(x, 3, labels=int32(m) + 1, num_peaks=6)
    peak_local_max(minimum(steps, 1), 2, 0, labels=label(m))
"""


def test_peaks(lab, backend):
    x = nd.gaussian_filter(rng.random((50, 61), "f4"), 1.5)
    arrays = {
        "x": x,
        "steps": np.minimum(x * 20, 11).astype("u1"),
        "v": rng.normal(size=(9, 12, 14)),
        "m": blobs((50, 61), 3),
    }
    assert_like_numpy(lab, sample(PEAKS, backend), arrays, backend)


def test_peaks_of_a_wide_plateau(lab):
    """Every element but the first is a candidate, and each depends on those before it."""
    plain = np.ones((500, 703), "u1")
    plain[0] = 0
    outcome = lab.compute({"y": "peak_local_max(plain, 5)"}, {"plain": plain}, backend="eigen")
    assert_matches(outcome.array("y"), np.mgrid[5:495:5, 5:698:5].reshape(2, -1).T)


@pytest.mark.parametrize(("factor", "are_together"), [(1, True), (10**6, False)])
def test_small_items_are_measured_together(lab, factor, are_together):
    """Unless their labels lie so far apart that each needs numbers of its own."""
    items = np.stack([nd.label(blobs((20, 24), 1, seed))[0] * (seed != 3) for seed in range(40)])
    stage = {"each": {"x": "items"}, "expr": "regionprops_table(x, x, ('area', 'intensity_max'))"}
    job = {"inputs": {"items": "items.npy"}, "stages": {"t": stage}, "outputs": {"t.npz": "t"}}
    outcome = lab.run(job, backend="eigen", arrays={"items": items * factor}).succeeded()
    table = np.load(outcome.out / "t.npz")
    expected = [
        (index, (item == label).sum(), label * factor)
        for index, item in enumerate(items)
        for label in range(1, item.max() + 1)
    ]
    assert list(zip(table["index"], table["area"], table["intensity_max"], strict=True)) == expected
    assert (outcome.stage("t")["launches"] < len(items)) == are_together


def test_a_chunk_has_one_large_item(lab):
    """What an item takes while it runs is no reason to hold more of them."""
    for well in range(20):
        np.save(lab.folder / f"well{well}.npy", np.ones((2048, 2048), "u1"))
    stage = {"each": {"x": "plate"}, "expr": "label(binary_fill_holes(x))"}
    job = {"inputs": {"plate": "well*.npy"}, "stages": {"y": stage}, "metrics": {"n": "sum(y)"}}
    outcome = lab.run(job, backend="eigen")
    assert outcome.metrics["n"] == 20 * 2048**2
    assert [each["chunk"] for each in outcome.report["memory"]["passes"]] == [1]


def test_a_plate_with_an_empty_well(lab, backend):
    (lab.folder / "plate").mkdir()
    expected = []
    for well in range(4):
        image = rng.poisson(200 + 900 * blobs((60, 70), 3, well) * (well != 2)).astype("u2")
        tifffile.imwrite(lab.folder / f"plate/w{well}.tif", image)
        labels = nd.label(nd.binary_fill_holes(image > 600))[0]
        properties = ("label", "area", "intensity_mean")
        table = skimage.measure.regionprops_table(labels, image, properties)
        expected += [(well, *row) for row in zip(*table.values(), strict=True) if row[1] >= 30]
    job = """
        inputs:
          raw: plate/*.tif
        stages:
          found:
            each: {image: raw}
            stages:
              labels: label(binary_fill_holes(image > 600))
              props: regionprops_table(labels, image, ("label", "area", "intensity_mean"))
            return:
              labels: labels
              cells: props[props.area >= 30]
        outputs:
          labels/$raw.tif: found.labels
          cells.csv: found.cells
        """
    out = lab.run(job, backend=backend).succeeded().out
    header, *rows = csv.reader((out / "cells.csv").read_text().splitlines())
    assert header == ["file", "index", "label", "area", "intensity_mean"]
    assert_matches(np.array([row[1:] for row in rows], float), np.array(expected))
    assert_matches(tifffile.imread(out / "labels/w3.tif"), labels)


@pytest.mark.parametrize(
    ("expression", "phrase"),
    [
        ("regionprops_table(m).label", "label(mask)"),
        ("regionprops_table(label(m[0])).label", "2 or 3 axes"),
        ("regionprops_table(label(m), properties=['centriod']).label", "'centroid'"),
        ("regionprops_table(label(m), properties=['intensity_mean']).label", "'intensity_image'"),
        ("regionprops_table(label(m), m[0], ['intensity_max']).label", "needs the labels'"),
        ("regionprops_table(label(m[None]), properties=['perimeter']).label", "2 axes"),
        ("regionprops_table(label(m), None, ['perimeter'], spacing=(1, 2)).label", "one spacing"),
        ("peak_local_max(m, labels=m[0])", "the image's shape"),
        ("peak_local_max(m, -1)", "'min_distance'"),
    ],
)
def test_refusals(lab, expression, phrase):
    lab.compute({"y": expression}, {"m": blobs((9, 9))}).failed(2, phrase)
