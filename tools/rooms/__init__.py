"""Seeded furnished rooms, path traced into posed captures with exact photometric truth."""
