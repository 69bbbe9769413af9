"""python launch.py REPORT COMMAND...: runs the command and writes what it used to REPORT.

On Linux a child's peak memory starts at its parent's, so the parent has to be this small.
"""

import os
import sys
import time

started = time.monotonic()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
wall = time.monotonic() - started
report = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
os.write(report, f"{wall} {usage.ru_utime + usage.ru_stime} {usage.ru_maxrss * 1024}".encode())
sys.exit(os.waitstatus_to_exitcode(status))
