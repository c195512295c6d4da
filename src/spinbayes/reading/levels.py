"""One coding for the values of all the files, and the search for values that are no spins."""

from collections import Counter
from dataclasses import replace

import numpy as np

from spinbayes.errors import UserError
from spinbayes.reading.advice import not_a_spin
from spinbayes.reading.coding import UP, level_of, rising, spelt
from spinbayes.reading.layout import MAX_STATES, Layout
from spinbayes.reading.parts import Part
from spinbayes.reading.states import Level, pack
from spinbayes.reading.words import PAIRS, listed, option


def recode(parts: list[Part], layout: Layout) -> str:
    """Gives every part the same levels, and says what they are."""
    found = rising({level for part in parts for level in part.states.levels})
    if not found:
        raise UserError(f"every value in {parts[0].source} is missing")
    is_familiar = all(any(set(part.states.levels) <= set(pair) for pair in PAIRS) for part in parts)
    own_levels = {part.states.levels for part in parts}
    is_familiar &= not ((0.0,) in own_levels and -1 in found and (0.0, 1.0) not in own_levels)  # a file never filled
    if is_familiar and (layout.q or 2) == 2:
        code_of = {level: int(level in UP) for level in found}
    else:
        _refuse_strays(parts, found, layout.q)
        found = _with_unseen(found, layout.q or 2)
        code_of = {level: code for code, level in enumerate(found)}
        if len(found) == 1:
            code_of[found[0]] = int(isinstance(found[0], str) or found[0] > 0)
    n_codes = max(2, *(code + 1 for code in code_of.values()))
    if layout.up is not None:
        if n_codes > 2 or (level_of(layout.up) not in found and len(found) > 1):
            raise UserError(
                f"data.up={layout.up} should be one of two values, and there are {listed(map(spelt, found))}"
            )
        if code_of.get(level_of(layout.up), 1 - code_of[found[0]]) == 0:  # type: ignore[arg-type]
            code_of = {level: 1 - code for level, code in code_of.items()}
    by_code = [[level for level in found if code_of[level] == code] for code in range(n_codes)]
    levels = tuple(own[0] if own else default for own, default in zip(by_code, (-1.0, 1.0, *found), strict=False))
    for part in parts:
        recoding = [code_of[level] for level in part.states.levels] + [n_codes] * part.has_gaps
        planes = part.states.planes if recoding == list(range(len(recoding))) else pack(part.states.codes(), recoding)
        part.states = replace(part.states, planes=planes, levels=levels)
    if n_codes > 2:
        return f"A site has {n_codes} states, numbered from 0: {listed(map(spelt, found), MAX_STATES)}."
    meanings = [
        f"{' or '.join(map(spelt, own))} is {way}" for own, way in zip(by_code, ("down", "up"), strict=True) if own
    ]
    is_guess = not is_familiar and len(found) > 1 and layout.up is None
    return f"Of the values, {' and '.join(meanings)}." + f" {option('up', spelt(found[0]))} reverses that." * is_guess


def _with_unseen(found: list[Level], q: int) -> list[Level]:
    """All q states, where those that occur are numbered from 0 or from 1."""
    numberings: list[list[Level]] = [list(map(float, range(first, first + q))) for first in (0, 1) if q > 2]
    return next((own for own in numberings if set(found) <= set(own)), found)


def _refuse_strays(parts: list[Part], found: list[Level], q: int | None) -> None:
    """Beyond the two commonest values, a site's states are evenly spaced, and each is seen at most of the sites."""
    counts, widespread, is_mixed = Counter[Level](), set(), False
    for part in parts:
        codes = part.states.codes()
        at_site = np.array([np.count_nonzero(codes == code, axis=0) for code in range(len(part.states.levels))])
        counts.update(dict(zip(part.states.levels, at_site.sum(axis=-1).tolist(), strict=True)))
        widespread |= {level for level, own in zip(part.states.levels, at_site, strict=True) if np.mean(own > 0) > 0.7}
        is_mixed |= len(codes) == 1 or bool((np.count_nonzero(at_site, axis=0) > 1).any())
    commonest = [level for level, _ in counts.most_common()]
    familiar = [list(pair) for pair in PAIRS if set(pair) <= set(found) and commonest[0] in pair]
    usual = max(familiar, key=lambda pair: sum(counts[level] for level in pair), default=commonest[:2])
    if q:
        usual = commonest[:q]
    elif len(found) == 2:
        is_apart = not is_mixed and len(widespread) == 1  # such as a constant column beside frozen spins
        usual = commonest[:1] if is_apart or type(found[0]) is not type(found[1]) else found
    elif familiar and isinstance(usual[0], str):  # such as yes and no, and a word for neither
        pass
    elif set(found) <= widespread | set(usual) and len(found) <= MAX_STATES and _is_regular(found):
        usual = found
    elif _is_regular(regular := rising(widespread)) and 2 < len(regular) <= MAX_STATES:
        usual = regular
    for part in parts:
        levels = part.states.levels
        if strays := [code for code, level in enumerate(levels) if level not in usual]:
            codes = part.states.codes()
            state, site = map(int, np.unravel_index(np.isin(codes, strays).argmax(), codes.shape))
            place, name = part.locate(state, site)
            column = np.array([*levels, None], object)[codes[:, site]].tolist()
            error = not_a_spin(place, levels[codes[state, site]], rising(usual), column, name)
            if not state and name and np.isin(codes[1:], strays).sum() == 0:
                error.args = (f"{error} If the first row holds names, set data.header=true.",)
            raise error


def _is_regular(levels: list[Level]) -> bool:
    """Words, or evenly spaced numbers; in an image those are rounded."""
    if len(levels) < 3 or len({type(level) for level in levels}) > 1:
        return False
    if isinstance(levels[0], str):
        return len({str(level).lower() for level in levels}) == len(levels)
    steps = np.diff(np.array(levels, float))
    return bool(np.ptp(steps) <= 0.1 * steps.min())
