"""The error that users are meant to read."""


class UserError(ValueError):
    """A fault in options, files or training that the user can put right. The command line shows no traceback."""


def one_line(error: BaseException) -> str:
    return str(error).partition("\n")[0] or type(error).__name__
