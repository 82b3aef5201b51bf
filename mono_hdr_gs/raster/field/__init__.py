"""A factorised radiance field, drawn by marching rays."""
