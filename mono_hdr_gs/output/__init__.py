"""What users take away: views and PLY files."""
