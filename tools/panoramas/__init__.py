"""Training data for the panorama network: generated, or downloaded from Poly Haven."""
