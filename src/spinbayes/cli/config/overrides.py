"""What the user typed."""

from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from spinbayes.errors import UserError
from spinbayes.shipped import options_by_group


def typed_overrides() -> dict[str, Any]:
    """This job's command-line overrides, by key."""
    overrides = OverridesParser.create().parse_overrides(list(HydraConfig.get().overrides.task))
    return {override.key_or_group: override.value() for override in overrides}


def quoted(text: str) -> str:
    """For Hydra, and not yet for a shell."""
    return QuotedString(text, Quote.double).with_quotes()


def as_hydra_takes_it(word: str) -> str:
    """A word of the command line. A value that Hydra cannot read bare, such as données.csv, gets its quotes."""
    key, equals, value = word.partition("=")
    if not equals or word.startswith("-"):
        return word
    try:
        (override,) = OverridesParser.create().parse_overrides([word])
    except HydraException as error:
        if set(value) & set(",[]{}'\""):  # which may be meant as a sweep, a list or quotes
            raise UserError(
                f"{word} cannot be read. If it is one value, quote it for the shell and for Hydra: {key}='\"…\"'. "
                f'Quote each item of a list or a sweep: \'{key}="…","…"\''
            ) from error
        return word if "(" in value and value.endswith(")") else f"{key}={quoted(value)}"
    if (options := options_by_group().get(override.key_or_group)) and not override.is_delete():
        values = override.sweep_iterator() if override.is_discrete_sweep() else [override.value()]
        if not all(isinstance(own, str | QuotedString | list) for own in values):
            raise UserError(f"{word}: {override.key_or_group} is a group, with the options {', '.join(options)}")
    return word
