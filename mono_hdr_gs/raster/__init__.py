"""One rasteriser interface, with gsplat behind it on CUDA and compiled kernels on the CPU."""
