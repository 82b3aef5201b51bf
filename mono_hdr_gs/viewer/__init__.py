"""The browser viewer. Only `server`, `tab`, `app` and the panels know of viser; the rest runs without a browser."""
