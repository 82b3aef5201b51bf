"""The CPU rasteriser: project, sort into tiles, composite, and the gradient of each."""
