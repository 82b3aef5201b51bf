"""Tools for writing vectorised, multi-threaded CPU kernels with numba."""
