"""HDR Gaussian splatting from single-exposure photos."""
