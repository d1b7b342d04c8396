"""measure.py RECORD COMMAND... runs a command, and writes its milliseconds and peak KiB to RECORD.

A child's peak memory starts from its parent's, so the parent must be as small as this one.
"""

import os
import sys
import time

start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as record:
    print(1000 * (time.perf_counter() - start), usage.ru_maxrss, file=record)
sys.exit(os.waitstatus_to_exitcode(status))
