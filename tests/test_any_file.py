"""The same snapshots, saved in any way, give the same arrays or a refusal whose option then gives them."""

import csv
import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from writers import ARRAY_WRITERS, packed, pictures, text_of, workbook

from spinbayes.api import UserError, read_snapshots

EXAMPLES = int(os.environ.get("SPINBAYES_EXAMPLES", 150))
SPELLINGS = [("-1", "1"), ("0", "1"), ("-1.0", "+1.0"), ("1", "2"), ("0", "255"), ("-0.5", "0.5"), ("−1", "1")]
SPELLINGS += [("no", "Yes"), ("FALSE", "TRUE"), ("-", "+"), ("down", "up"), ("-1.000e+00", "1.000e+00"), ("A", "B")]
DECORATIONS = ["title", "sizes", "comment", "comments between", "units", "blank lines", "trailing", "padding"]
DECORATIONS += ["row numbers", "R", "ids", "dates", "header again", "commented header"]


@st.composite
def snapshots(draw, shapes):
    """Cold and hot ones, since rows of one value are the hardest to tell from titles."""
    generator, shape = np.random.default_rng(draw(st.integers(0, 999))), draw(st.sampled_from(shapes))
    n_states, share_up = draw(st.sampled_from([17, 40, 230])), draw(st.sampled_from([0.04, 0.5, 0.97]))
    spins = np.where(generator.random((n_states, *shape)) < share_up, 1, -1)
    spins[0], spins[-1] = -spins[1].flat[0], spins[1].flat[0]
    return spins, (generator.normal(size=n_states) * draw(st.sampled_from([1, 900]))).round(draw(st.integers(0, 3)))


def read(path, settling, **options):
    """A refusal must name one of the options in `settling`, which is then given."""
    while True:
        try:
            return read_snapshots(path, **options)
        except UserError as error:
            named = {key: value for key, value in settling.items() if key in str(error) and key not in options}
            if not named:
                raise
            options |= named


def assert_same(found, spins, energies=None):
    (size,) = found.sizes
    np.testing.assert_array_equal(found.spins[size].reshape(len(found), -1), spins.reshape(len(spins), -1))
    if energies is not None:
        np.testing.assert_array_equal(found.energies[size], energies)


@settings(max_examples=EXAMPLES)
@given(
    data=snapshots([(2,), (3,), (6,), (4, 4), (2, 7)]),
    spelling=st.sampled_from(SPELLINGS),
    separator=st.sampled_from(",;\t| "),
    decimal=st.sampled_from(["point", "comma"]),
    thousands=st.booleans(),
    has_header=st.booleans(),
    energy_at=st.sampled_from([0, 1, 99, None]),
    extras=st.sets(st.sampled_from(DECORATIONS), max_size=4),
    name=st.sampled_from(["s.csv", "s.txt", "s.dat.gz", "s.bz2", "s.zip", "s.xlsx"]),
    charset=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_tables(
    tmp_path_factory,
    data,
    spelling,
    separator,
    decimal,
    thousands,
    has_header,
    energy_at,
    extras,
    name,
    charset,
    end,
    quoting,
):
    spins, energies = data
    thousands &= decimal == "point" or (separator in ";\t" and name != "s.xlsx")  # elsewhere 1.234 has decimals
    marks = str.maketrans(".,", ",.") if decimal == "comma" else {}
    spelling = [word.translate(marks) for word in spelling]
    rows = [[spelling[int(spin > 0)] for spin in state.flat] for state in spins]
    names, options = [f"s{site}" for site in range(spins[0].size)], {}
    if energy_at is not None:
        names.insert(energy_at, "E")
        for row, energy in zip(rows, energies.tolist(), strict=True):
            row.insert(energy_at, format(energy, "," * thousands).removesuffix(".0").translate(marks))
    firsts = {
        "ids": ("id", [f"{'r#%'[k % 3]}{k}" for k in range(len(rows))]),
        "dates": ("date", [f"2024-01-{k % 28 + 1:02} {k % 24}:00" for k in range(len(rows))]),
        "row numbers": ("", list(map(str, range(len(rows))))),
        "R": (None, [str(k + 1) for k in range(len(rows))]),
    }
    first = next((own for own in firsts if own in extras and (own, name) != ("R", "s.xlsx")), None)
    if first:
        names.insert(0, firsts[first][0])
        rows = [[cell, *row] for cell, row in zip(firsts[first][1], rows, strict=True)]
    if names[0] in ("id", "date"):
        options["ignore"] = [names[0] if has_header else "column0"]
    if energy_at is not None:
        options["energies"] = "E" if has_header else f"column{names.index('E')}"

    header = [own for own in names if own is not None]
    units = [["eV" if own == "E" else "ħ/2" for own in header]] * ("units" in extras and first is None)
    if has_header and "header again" in extras and "commented header" not in extras:
        rows.insert(9, header)
    rows = [header, *units, *rows] if has_header else rows
    rows = [[f" {cell} " for cell in row] if "padding" in extras and separator != " " else row for row in rows]
    rows = [[*row, ""] if "trailing" in extras and separator != " " else row for row in rows]
    path = tmp_path_factory.mktemp("table") / name
    if name == "s.xlsx":
        workbook(path, Notes=[["Run 7"]], Data=[["Ising run"], []] * ("title" in extras) + rows)
    else:
        lines = text_of(rows, separator, "\n", quoting).splitlines()
        if has_header and "commented header" in extras and not units and first in (None, "ids", "dates"):
            lines[0] = "# " + lines[0]
        lines[7:7] = ["# halfway, at 4 K"] * ("comments between" in extras) + [""] * ("blank lines" in extras)
        preamble = {"title": "Mesuré in the second lab, by Ana and Bo", "comment": "% L = 4", "sizes": "N=40"}
        lines[:0] = [line for key, line in preamble.items() if key in extras]
        is_encodable = all(letter not in "".join(lines) for letter in "−ħ")
        packed(path, (end.join(lines) + end).encode(charset if is_encodable or charset != "cp1252" else "utf-8"))

    found = read(path, {"decimal": decimal, "axes": ["state", "spin"], "header": has_header}, **options)
    assert_same(found, spins, None if energy_at is None else energies)
    if has_header:
        assert found.names[found.sizes[0]] == [f"s{site}" for site in range(spins[0].size)]


@settings(max_examples=EXAMPLES)
@given(
    data=snapshots([(6,), (60,), (4, 4), (3, 5), (3, 3, 3), (2, 3, 4)]),
    name=st.sampled_from(list(ARRAY_WRITERS)),
    values=st.sampled_from([np.int8([-1, 1]), np.array([False, True]), np.uint8([0, 255]), np.float32([-0.5, 0.5])]),
    with_energies=st.booleans(),
    order=st.data(),
)
def test_arrays(tmp_path_factory, data, name, values, with_energies, order):
    spins, energies = data
    axes = ["state", *(["spin"] if spins.ndim == 2 else ["z", "y", "x"][4 - spins.ndim :])]
    is_named = order.draw(st.booleans())
    if is_named:
        order = order.draw(st.permutations(range(spins.ndim)))
    elif order.draw(st.booleans()) and spins.shape[1:] != (60,):  # 60 × 40 is also a plain file of 60 states
        # The states last, as MATLAB and Julia number a lattice's sites, or as NumPy does.
        order = [*range(1, spins.ndim)[:: -1 if name.endswith(("mat", "jld2")) else 1], 0]
    else:
        order = range(spins.ndim)
    arrays = {"configs": values[(spins > 0).astype(int)].transpose(order), "J": np.linspace(0, 1, 9).reshape(3, 3)}
    ARRAY_WRITERS[name](path := tmp_path_factory.mktemp("arrays") / name, arrays | {"E": energies})
    settling = {"axes": [axes[k] for k in order]}
    found = read(path, settling, **(settling if is_named else {}), energies="E" if with_energies else None)
    assert_same(found, spins, energies if with_energies else None)
    assert spins.ndim == 2 or found.spins[found.sizes[0]].shape == spins.shape


@given(
    data=snapshots([(6,), (4, 4)]),
    formats=st.lists(st.sampled_from(["csv", "parquet", "xlsx"]), min_size=2, max_size=3),
    order=st.data(),
)
def test_several_files_with_their_columns_in_any_order(tmp_path_factory, data, formats, order):
    (spins, energies), folder = data, tmp_path_factory.mktemp("joined")
    frame = pd.DataFrame(spins.reshape(len(spins), -1)).add_prefix("s").assign(E=energies)
    for number, (suffix, rows) in enumerate(zip(formats, np.array_split(frame.index, len(formats)), strict=True)):
        part = frame.loc[rows, order.draw(st.permutations(frame.columns.tolist()))]
        getattr(part, f"to_{suffix.replace('xlsx', 'excel')}")(folder / f"part{5 * number}.{suffix}")
    found = read_snapshots(folder, energies="E")
    (size,) = found.sizes
    assert_same(found, frame[found.names[size]].to_numpy(), energies)
    assert spins.ndim == 2 or found.names[size] == frame.columns[:-1].tolist()


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA"])
def test_pictures(tmp_path, mode):
    spins = np.random.default_rng(0).choice([-1, 1], (12, 5, 7))
    spins[0] = -1
    np.testing.assert_array_equal(read_snapshots(pictures(tmp_path / "run", spins, mode)).spins[5], spins)
