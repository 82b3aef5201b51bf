"""A folder in, posed photos out."""
