"""The error that users are meant to read, and argument checking."""

from pydantic import ConfigDict, validate_call


class UserError(ValueError):
    """A fault in options, files or training that the user can put right. The command line shows no traceback."""


STRICT_NUMBERS = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False, extra="forbid")

# Enforces a function's annotations, such as PositiveInt or Literal, on each call.
checked = validate_call(config=STRICT_NUMBERS)
