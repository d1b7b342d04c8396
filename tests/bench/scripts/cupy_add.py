"""Adds two short vectors on the GPU."""

import cupy
import numpy as np

np.save("peer.npy", (cupy.asarray(np.load("a.npy")) + cupy.asarray(np.load("b.npy"))).get())
