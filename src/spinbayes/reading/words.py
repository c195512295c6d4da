"""Words as they stand in cells, and as they go into messages."""

import difflib
import re
import shlex
import unicodedata
from collections.abc import Iterable

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?")

# Down, then up. Files that each have one of these pairs can be joined.
PAIRS: tuple[tuple[float | str, float | str], ...] = (
    *((0.0, 1.0), (-1.0, 1.0), ("no", "yes"), ("n", "y"), ("f", "t"), ("nay", "yea")),
    *(("-", "+"), ("down", "up"), ("d", "u"), ("↓", "↑"), ("off", "on"), (".", "#")),
)
KNOWN_WORDS = {"ordered", "disordered", *(word for pair in PAIRS for word in pair if isinstance(word, str))}

_NUMBER = re.compile(r"[+−-]?[.,]?\d([\d.,'’]|\s\d{3})*([eEdD][+−-]?\d+)?|(?i:true|false)")


def plain(text: str) -> str:
    """With single spaces, and with each accent in one code point, however it was saved."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def is_number(word: str) -> bool:
    """In any spelling. True and false count."""
    return bool(_NUMBER.fullmatch(word))


def is_positional(name: str) -> bool:
    """As the columns of a table with no header are named."""
    return bool(re.fullmatch(r"column\d+", name))


def natural_order(name: object) -> list[float | str]:
    """A key that sorts 2 before 10, and h=-1 before h=0."""
    parts = re.split(r"((?<==)-?\d+\.?\d*(?:[eE][+-]\d+)?|\d+\.?\d*)", str(name))
    return [float(part) if k % 2 else part for k, part in enumerate(parts)]


def listed(items: Iterable[object], most: int = 8, width: int = 40) -> str:
    """For a message of one line."""
    words = list(items)
    shown = ("".join(filter(str.isprintable, plain(str(word))))[:width] for word in words[:most])
    return ", ".join(shown) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def sides(shape: Iterable[int]) -> str:
    return " × ".join(map(str, shape))


def option(key: str, value: str | Iterable[str]) -> str:
    """As it must be typed in a shell."""

    def quoted(word: str) -> str:
        return word if re.fullmatch(r"[A-Za-z/][\w./]*|-?\d+(\.\d+)?", word, re.ASCII) else f'"{word}"'

    text = f"data.{key}={quoted(value) if isinstance(value, str) else f'[{",".join(map(quoted, value))}]'}"
    return shlex.quote(text) if '"' in text else text


def nearest(name: str, names: Iterable[str]) -> str:
    """A sentence on what there is, for a `name` that is not among them."""
    by_lower = {own.lower(): own for own in names}
    if any("\ufffd" in own for own in by_lower):
        return "Some of its names are not UTF-8: name their character set, as in data.charset=cp1252."
    close = difflib.get_close_matches(name.lower(), by_lower, 1)
    return f"Did you mean {by_lower[close[0]]!r}?" if close else f"It has {listed(by_lower.values(), 12) or 'none'}."
