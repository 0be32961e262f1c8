"""Runs the rest of its command line so that the system kills it when its parent dies.

That ends even a process that is stopped, or whose threads cannot get the interpreter's lock. Only
Linux offers it. The parent is the thread that started this script.
"""

import ctypes
import os
import signal
import sys

PR_SET_PDEATHSIG = 1

if __name__ == "__main__":
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    os.execv(sys.argv[1], sys.argv[1:])
