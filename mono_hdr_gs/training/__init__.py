"""Fitting Gaussians to photos."""
