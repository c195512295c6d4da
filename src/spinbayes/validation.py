"""Checking arguments against their annotations, such as PositiveInt or Literal."""

from pydantic import ConfigDict, validate_call

STRICT_NUMBERS = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False, extra="forbid")

checked = validate_call(config=STRICT_NUMBERS)
