"""pyopencl_passes.py CPU|GPU PASSES ENTRY runs a kernel of diffuse.cl or loops.cl on start.npy."""

import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

kind, passes, entry = sys.argv[1], int(sys.argv[2]), sys.argv[3]
chosen = next(
    device
    for platform in cl.get_platforms()
    for device in platform.get_devices()
    if device.type == getattr(cl.device_type, kind)
)
context = cl.Context([chosen])
queue = cl.CommandQueue(context)
source = Path(__file__).with_name("loops.cl" if entry in ("nudge", "smooth") else "diffuse.cl")
kernel = cl.Kernel(cl.Program(context, source.read_text()).build(), entry)
u = np.load("start.npy")
old, new = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=u) for _ in range(2))
for turn in range(passes):
    if entry == "nudge":
        kernel(queue, (1024,), None, old, np.int32(turn))
    elif entry == "smooth":
        row = (turn * u[0].nbytes, u[0].nbytes)
        kernel(queue, u[0].shape, None, old.get_sub_region(*row), new.get_sub_region(*row))
    else:
        kernel(queue, u.shape, None, old, new, np.int32(len(u)))
        old, new = new, old
cl.enqueue_copy(queue, u, new if entry == "smooth" else old)
np.save("peer.npy", u)
