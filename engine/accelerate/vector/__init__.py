"""Kernels for channels-last bf16 maps on one thread of a processor with AVX-512 BF16.

They are Python functions that llvmlite, Numba's back end, compiles in hundredths of a second. They
take addresses and check no bounds, so each caller checks shapes, types and layouts first.
"""
