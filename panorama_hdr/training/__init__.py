"""Training the networks on HDR panoramas, and on photos with lux readings."""
