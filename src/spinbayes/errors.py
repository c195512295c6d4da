"""The error that users are meant to read."""


class UserError(ValueError):
    """A fault in options, files or training that the user can put right. The command line shows no traceback."""
