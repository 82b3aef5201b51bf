"""Finding the light sources that clipped in the photos, and working out how bright they are."""
