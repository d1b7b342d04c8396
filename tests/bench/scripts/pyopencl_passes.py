"""pyopencl_passes.py PASSES ENTRY runs a kernel of diffuse.cl on start.npy, on a CPU device."""

import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

cpu = next(
    device
    for platform in cl.get_platforms()
    for device in platform.get_devices()
    if device.type == cl.device_type.CPU
)
context = cl.Context([cpu])
queue = cl.CommandQueue(context)
program = cl.Program(context, Path(__file__).with_name("diffuse.cl").read_text()).build()
kernel = cl.Kernel(program, sys.argv[2])
u = np.load("start.npy")
old, new = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=u) for _ in range(2))
for _ in range(int(sys.argv[1])):
    kernel(queue, u.shape, None, old, new, np.int32(len(u)))
    old, new = new, old
cl.enqueue_copy(queue, u, old)
np.save("peer.npy", u)
