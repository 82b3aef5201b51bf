"""The one exception that stands for a user's mistake."""


class InputError(Exception):
    """Something the user can put right. The message names the file and the cause."""
