"""Time and memory of every command, through the command line and the API."""
