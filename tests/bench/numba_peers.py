"""The loops that a Numba user would write. Each takes (out, a, passes)."""

from typing import Any

import numpy as np
from numba import njit, prange


@njit(parallel=True, fastmath=True)
def block_std(out: Any, a: Any, passes: int) -> None:
    blocks = a.reshape(-1, 64)
    for row in prange(len(blocks)):
        total = np.float32(0)
        for k in range(64):
            total += blocks[row, k]
        mean = total / np.float32(64)
        squares = np.float32(0)
        for k in range(64):
            squares += (blocks[row, k] - mean) ** 2
        out[row] = np.sqrt(squares / np.float32(63))


@njit
def histogram(out: Any, a: Any, passes: int) -> None:
    out[:] = np.histogram(a, len(out), (0.0, 1.0))[0]


@njit(parallel=True)
def parallel_histogram(out: Any, a: Any, passes: int) -> None:
    bins = len(out)
    shares = np.zeros((16, bins), np.int64)
    for share in prange(16):
        for value in a[share * len(a) // 16 : (share + 1) * len(a) // 16]:
            if 0 <= value <= 1:
                shares[share, min(int(value * bins), bins - 1)] += 1
    out[:] = shares.sum(axis=0)


@njit(parallel=True)
def diffuse(out: Any, u: Any) -> None:
    rows, columns = u.shape
    for y in prange(rows):
        above, here, below = u[max(y - 1, 0)], u[y], u[min(y + 1, rows - 1)]
        for x in range(columns):
            around = above[x] + below[x] + here[max(x - 1, 0)] + here[min(x + 1, columns - 1)]
            out[y, x] = here[x] + np.float32(0.2) * (around - np.float32(4) * here[x])


def heat(out: Any, a: Any, passes: int) -> None:
    buffers = (out, np.empty_like(a))
    for left in reversed(range(passes)):
        diffuse(buffers[left % 2], a)
        a = buffers[left % 2]
