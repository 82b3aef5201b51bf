"""The CUDA rasteriser."""
