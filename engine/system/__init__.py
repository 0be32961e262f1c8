"""This machine's devices, and the lock that keeps them quiet while a network is timed."""
