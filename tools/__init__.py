"""Development tools, run from a checkout as `python -m tools.NAME`."""
