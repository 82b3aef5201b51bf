"""Light on the sphere: HDR files, photometry and illuminance."""
