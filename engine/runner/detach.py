"""Runs the rest of its command line as a daemon would: in a session of its own, with no parent.

This is a script of its own because forking is not safe in a launcher that has threads.
"""

import os
import signal
import sys

if __name__ == "__main__":
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # Held back until the coordinator can answer them with a clean stop.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGINT])
    if os.fork() == 0:
        os.setsid()
        os.execv(sys.argv[1], sys.argv[1:])
