"""Photos, OpenEXR and Radiance pictures on disk."""
