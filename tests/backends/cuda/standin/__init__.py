"""A stand-in for CuPy, which runs the CUDA back end's own host code and kernels on the CPU.

It refuses what CuPy and CUDA refuse, as far as their sources and manuals say. It cannot show
that the code runs on a GPU.
"""
