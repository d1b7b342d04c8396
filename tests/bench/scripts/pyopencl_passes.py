"""pyopencl_passes.py CPU|GPU PASSES ENTRY runs a kernel of diffuse.cl or loops.cl on start.npy.

It prints the milliseconds from the end of the first launch to that of the last.
"""

import sys
import time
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
is_diffusion = entry in ("clamping", "branching")
takes_rows = entry in ("smooth", "reverse")
source = Path(__file__).with_name("diffuse.cl" if is_diffusion else "loops.cl")
kernel = cl.Kernel(cl.Program(context, source.read_text()).build(), entry)
# Declared types are PyOpenCL's fast way to pass numbers.
if is_diffusion or entry == "nudge":
    kernel.set_scalar_arg_dtypes([None] * (kernel.num_args - 1) + [np.int32])
u = np.load("start.npy")
old, new = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=u) for _ in range(2))
side = [len(u)] if is_diffusion else []
group = (64,) if entry == "reverse" else None
for turn in range(passes):
    if entry == "nudge":
        kernel(queue, (1024,), None, old, turn)
    elif takes_rows:
        row = (turn * u.strides[0], u.strides[0])
        kernel(queue, u.shape[1:], group, old.get_sub_region(*row), new.get_sub_region(*row))
    else:
        kernel(queue, u.shape, None, old, new, *side)
        old, new = new, old
    if turn == 0:
        queue.finish()
        start = time.perf_counter()
queue.finish()
print(1000 * (time.perf_counter() - start))
cl.enqueue_copy(queue, u, new if takes_rows else old)
np.save("peer.npy", u)
