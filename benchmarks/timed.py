"""Runs a command, and prints its wall seconds and peak megabytes.

It is a small process of its own because a child's peak memory starts from its parent's.
"""

import os
import subprocess
import sys
import time

started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - started, usage.ru_maxrss / 1024)
sys.exit(f"{' '.join(sys.argv[1:])} failed" if status else 0)
