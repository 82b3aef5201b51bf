"""Gaussians, the colour converters and the saved run."""
