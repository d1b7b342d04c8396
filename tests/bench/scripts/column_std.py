"""The standard deviation of each block of a CSV column."""

import numpy as np

signal = np.loadtxt("table.csv", delimiter=",", skiprows=1, usecols=1)
np.save("peer.npy", signal.reshape(-1, 64).std(axis=1, ddof=1))
