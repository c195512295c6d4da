"""Refusing a problem that would not fit in memory, before it is tried."""

import psutil

from spinbayes.errors import UserError


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    total = psutil.virtual_memory().total
    if n_bytes > 0.8 * total:
        raise UserError(
            f"{what} would need about {n_bytes / 2**30:,.0f} GB of memory, and this machine has "
            f"{total / 2**30:,.0f} GB. {remedy}"
        )
