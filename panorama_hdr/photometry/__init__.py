"""Luminance, directions on the sphere and the hemisphere integral."""
