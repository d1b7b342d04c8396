"""The paths that the eigen backend takes only for large or particular arrays, at each level."""

import numpy as np
import pytest
from oracle import assert_like_numpy, lines

RANDOM = np.random.default_rng(5)


@pytest.fixture(params=["", "-AVX512F", "-AVX2"], ids=["best", "avx2", "baseline"])
def lab(lab, request):
    lab.env["GLIBC_TUNABLES"] = f"glibc.cpu.hwcaps={request.param}"
    return lab


def test_transposed_and_repeated_operands(lab):
    expressions = """
        transpose(a)
        transpose(uint8(a & 255)) ^ transpose(uint16(a)) ^ flip(transpose(int64(a)), 0)
        transpose(a[:20]) + 1
        transpose(cube, (2, 1, 0))
        transpose(cube, (1, 2, 0)) - cube[0, 0, :, None]
        transpose(cube, (0, 2, 1))[:, 3:, ::-1]
        transpose(doubles)
        transpose(octets)
        transpose(words)
        frames - frames[0]
        frames[:, None] * frames[:2, :, :1]
    """
    a = RANDOM.integers(0, 2**16, (523, 261), np.int32)
    arrays = {
        "a": a,
        "doubles": a / 3,
        "octets": a.astype(np.uint8),
        "words": a.astype(np.uint16),
        "cube": RANDOM.random((67, 70, 9), np.float32),
        "frames": RANDOM.random((34, 181, 191), np.float32),
    }
    assert_like_numpy(lab, lines(expressions), arrays, "eigen", rtol=0)


def test_a_transposed_operand_reports_the_lowest_overflow(lab):
    cube = np.ones((80, 3, 70), np.int8)
    cube[5, 2, 11] = cube[70, 0, 12] = 127
    outcome = lab.compute({"y": "transpose(cube) + 1"}, {"cube": cube}, backend="eigen")
    outcome.failed(1, "overflow", "[11, 2, 5]")


def test_borders_and_joins(lab):
    expressions = """
        pad(a, ((2, 1), (150, 70)), mode="edge")
        pad(a, 200, mode="reflect")
        roll(a, 67, axis=1)
        concatenate((a, a[:, ::-1], a[:, :65]), axis=1)
        take(a[0], nearly)
    """
    nearly = np.concatenate([np.arange(192), np.full(128, 7)])
    nearly[[70, 200]] = 3
    arrays = {"a": RANDOM.random((5, 301)), "nearly": nearly}
    assert_like_numpy(lab, lines(expressions), arrays, "eigen", rtol=0)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_division_of_blocks_of_every_magnitude(lab, dtype):
    bits = np.repeat([3, 31, 49, 50, 51, 53, 62], 2048)
    low = -(1 << bits) if dtype == np.int64 else 0
    b = RANDOM.integers(low >> bits // 2, 1 << bits - bits // 2).astype(dtype)
    a = RANDOM.integers(low, 1 << bits).astype(dtype)
    a[::2] -= a[::2] % np.where(b[::2] == 0, 1, b[::2])
    expressions = ["a // b", "a % b", "(a | 1) // b", "a // 10", "b % a"]
    assert_like_numpy(lab, expressions, {"a": a, "b": b}, "eigen", overflow="wrap")


def test_overflow_among_small_numbers(lab):
    a = np.full(300_000, -(2**31), np.int64)
    assert (lab.compute({"y": "a * a"}, {"a": a}, backend="eigen").array("y") == 2**62).all()
    a[123_457] = 2**32
    lab.compute({"y": "a * a"}, {"a": a}, backend="eigen").failed(1, "overflow", "[123457]")
    steps = np.full(300_000, 10_000, np.int32)
    outcome = lab.compute({"y": "cumsum(a, dtype=int32)"}, {"a": steps}, backend="eigen")
    outcome.failed(1, "overflow", f"[{2**31 // 10_000}]")


def test_sorting_skewed_keys_on_all_cores(lab):
    count = 150_001
    arrays = {
        "spread": RANDOM.normal(size=count).astype(np.float32),
        "cluster": np.where(RANDOM.random(count) < 0.02, -1e300, 1 + RANDOM.random(count) * 1e-12),
        "few": RANDOM.choice(np.int32([-(2**31), 0, 0, 0, 0, 1, 2**31 - 1]), count),
        "same": np.full(count, 2**64 - 1, np.uint64),
        "octets": RANDOM.integers(-128, 128, count, np.int8),
    }
    arrays["spread"][::9] = np.nan
    expressions = [f"{order}({name})" for order in ("sort", "argsort") for name in arrays]
    assert_like_numpy(lab, expressions, arrays, "eigen", rtol=0)


def test_counting_into_few_and_many_bins(lab):
    expressions = [
        text.replace("N", str(bins))
        for bins in (3, 511, 512, 70_001, 400_003)
        for text in ("bincount(k % N, N)", "bincount(k % N, N, x)", "group_max(x, k % N, N)")
    ]
    arrays = {"k": RANDOM.integers(0, 2**20, 200_003, np.int32), "x": RANDOM.random(200_003)}
    assert_like_numpy(lab, [*expressions, "histogram(x, 7, (0.1, 0.8))"], arrays, "eigen", 1e-12)


def test_rows_that_end_within_a_vector(lab):
    expressions = [
        text.replace("N", str(length))
        for length in (24, 31, 37, 65, 1025, 1031)
        for text in lines("""
            sum(a[:, :N], axis=1)
            std(a[:, :N], axis=1)
            argmin(a[:, :N], axis=1)
            max(octets[:, :N], axis=1)
            cumsum(a[:, :N], axis=1)
        """)
    ]
    a = RANDOM.random((6, 1031), np.float32)
    arrays = {"a": a, "octets": (a * -100).astype(np.int8)}
    assert_like_numpy(lab, expressions, arrays, "eigen")


def test_running_sums_down_wide_rows(lab):
    expressions = [f"cumsum(a[:, :{width}], axis=0)" for width in (1023, 1024, 2049)]
    arrays = {"a": RANDOM.integers(-9, 9, (300, 2049), np.int8)}
    assert_like_numpy(lab, expressions, arrays, "eigen")


def test_filters_over_many_tiles(lab):
    expressions = [
        f'{call}, mode="{mode}")'
        for mode in ("reflect", "constant", "nearest", "mirror", "wrap")
        for call in ("gaussian_filter(a, 1.5", "convolve(a, w", "gaussian_filter(cube, 1.0")
    ]
    arrays = {
        "a": RANDOM.random((390, 2111)),
        "w": RANDOM.random((3, 4)),
        "cube": RANDOM.random((41, 67, 59), np.float32),
    }
    assert_like_numpy(lab, expressions, arrays, "eigen")


def test_narrow_products(lab):
    expressions = [f"a[:, :, :{k}] @ b[:, :{k}, :{n}]" for k in (3, 8, 9) for n in (1, 2, 3, 4, 5)]
    arrays = {"a": RANDOM.random((7, 5, 9), np.float32), "b": RANDOM.random((7, 9, 5), np.float32)}
    assert_like_numpy(lab, expressions, arrays, "eigen")


@pytest.mark.parametrize("shape", [(1639, 10), (17, 1024), (16, 30, 200), (16, 1 << 15)], ids=str)
def test_what_repeats_from_row_to_row_comes_from_a_table(lab, shape):
    """That begins at 16 periods and 16 blocks, and ends at a period of 2^15."""
    expressions = """
        a * (a[0] * 2 + 1) - sqrt(a[1])
        a + transpose(copy)
        roll(a, 3, -1) - roll(a, 1, 0) + roll(a, -2, -2)
        pad(a, 2, mode="reflect")
        broadcast_to(a[0] > 0.5, shape(a))
        a[argsort(ravel(a)[:len(a)])]
        max(a - a[2] * a[3], axis=-1, keepdims=True) + a
    """
    a = RANDOM.random(shape, np.float32)
    assert_like_numpy(lab, lines(expressions), {"a": a, "copy": a[0].T.copy()}, "eigen", rtol=0)


def test_an_overflow_in_a_repeating_row_counts_only_where_it_is_taken(lab):
    arrays = {"row": np.int8([1, 2, 127, 4, 5]), "mask": np.zeros((4000, 5), bool)}
    arrays["mask"][:, :2] = True
    stages = {"y": "where(mask, row + 1, 0)"}
    assert lab.compute(stages, arrays, backend="eigen").array("y").sum() == 5 * 4000
    arrays["mask"][3210, 2] = True
    lab.compute(stages, arrays, backend="eigen").failed(1, "overflow")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_short_rows_are_folded_together(lab, dtype):
    arrays, expressions = {}, []
    for length in (8, 11, 12, 15, 16, 17, 33, 64, 128, 129):
        name = f"a{length}"
        rows = arrays[name] = RANDOM.normal(3, 1, (203, length)).astype(dtype)
        rows[5, -1], rows[6, 0], rows[-1, -1], rows[-2, 1] = np.nan, np.inf, -np.inf, np.nan
        expressions += [
            line.replace("#", name)
            for line in lines("""
                # - max(#, axis=1, keepdims=True) + 2 * min(#, axis=1, keepdims=True) + 20
                # / sum(# * #, axis=1, keepdims=True)
                (# + mean(#, axis=1, keepdims=True)) / std(#, axis=1, keepdims=True)
                prod(# / 3, axis=1)
            """)
        ]
    assert_like_numpy(lab, expressions, arrays, "eigen", rtol=500 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_operation_of_a_chain_rounds_by_itself(lab, dtype):
    def formula(depth):
        if depth == 0:
            return RANDOM.choice(["a", "b", "c"])
        operands = [formula(depth - 1), RANDOM.choice([formula(RANDOM.integers(depth)), "0.3"])]
        operator = RANDOM.choice(list("++--**/"))
        return "(" + f" {operator} ".join(RANDOM.permutation(operands)) + ")"

    arrays = {name: RANDOM.random(1024 + 256 + 64 + 16 + 3, dtype) for name in "abc"}
    expressions = [formula(2 + k % 4) for k in range(120)]
    assert_like_numpy(lab, expressions, arrays, "eigen", rtol=0)


def test_factors_are_read_where_they_lie(lab):
    expressions = """
        a[3:, 5:305] @ a[1:301, 2:]
        a[::2, :100] @ transpose(a[::-3, 7:107])
        transpose(a[:300, 1:200]) @ a[2:302, :70]
        sliding_window_view(a[0], 20) @ a[:20, :9]
        items[:, 1:, :5] @ items[::-1, :5, 2:]
        items[:, 1:] @ a[:7, :30]
    """
    arrays = {
        "a": RANDOM.integers(-4, 5, (310, 320)).astype(np.float32),
        "items": RANDOM.integers(-4, 5, (500, 6, 7)).astype(np.float32),
    }
    assert_like_numpy(lab, lines(expressions), arrays, "eigen", rtol=0)
