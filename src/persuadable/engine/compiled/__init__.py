"""Kernels in C for x86 processors. Where the install could not build them, PyTorch does their work."""
