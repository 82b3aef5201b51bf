"""What a camera does to light: exposure and response."""
