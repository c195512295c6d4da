"""Files that could be misread: each is read rightly, or refused with the option that settles it."""

import gzip
import re
import shlex
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from hydra.core.override_parser.overrides_parser import OverridesParser
from PIL import Image
from scipy import io as scipy_io
from scipy import sparse
from writers import ARRAY_WRITERS, hdf5, packed, pictures, workbook

from spinbayes.api import UserError, read_snapshots
from spinbayes.data.files import Files
from spinbayes.data.table import Table
from spinbayes.reading import sources, text
from spinbayes.reading.names import value_in_path

GENERATOR = np.random.default_rng(0)
SPINS = GENERATOR.choice([-1, 1], (200, 6))
ENERGIES = GENERATOR.normal(0, 2, 200).round(2)
CLEAN = pd.DataFrame(SPINS).add_prefix("s").assign(E=ENERGIES)
CSV = CLEAN.to_csv(index=False)
LATTICES = GENERATOR.choice([-1, 1], (4, 50, 8, 8))
STATES, SCAN = LATTICES.reshape(200, 8, 8), np.array([1.5, 1.8, 3.0, 3.5])


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(content, name="s.csv"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        np.save(name, content) if name.endswith(".npy") else np.savetxt(name, content, "%g")
    else:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def only(by_size):
    (values,) = by_size.values()
    return values


def assert_reads(expected, path, **options):
    found = read_snapshots(path, **options)
    np.testing.assert_array_equal(only(found.spins), expected, strict=False)
    assert only(found.spins).shape == expected.shape
    return found


def refusal(path, task="snapshots", **options):
    with pytest.raises(UserError) as error:
        Files(path, task, **options).split("train")
    assert "\n" not in str(error.value)
    return str(error.value)


def first_advice(message):
    """The first option in a message, as a shell and then Hydra take it."""
    (typed,) = shlex.split(re.search(r"'data\.\w+=[^']+'|data\.(?!task)\w+=(\[[^]]*]|[\w.]*\w)", message)[0])
    override = OverridesParser.create().parse_override(typed)
    return {override.key_or_group.removeprefix("data."): override.value()}


LIKE_CLEAN = {
    "hashes in ids": (CLEAN.set_index(pd.Index([f"{'r#'[k % 2]}{k}" for k in range(200)], name="id")).to_csv(), ["id"]),
    "hashes in all ids": (CLEAN.set_index(pd.Index([f"#{k}" for k in range(200)], name="id")).to_csv(), ["id"]),
    "dates": (CLEAN.set_index(pd.date_range("2024-01-01 10:00", periods=200, name="date")).to_csv(sep="\t"), ["date"]),
    "decimal commas": (CLEAN.to_csv(index=False, sep="\t", decimal=",", float_format="%g"), []),
    "yes and no": (CLEAN.assign(**CLEAN.iloc[:, :6].replace({1: "yes", -1: "no"})).to_csv(index=False), []),
    "latin-1": (f"# mesuré à 4 K\n{CSV}".encode("latin-1"), []),
    "utf-16": (CLEAN.to_csv(index=False, sep="\t").encode("utf-16"), []),
    "a row struck out": (CSV.replace("\n", "\n#1,1,1,1,1,1,0.5\n", 3), []),
    "comments after rows": (CSV.replace("\n", "  # checked\n").replace("  # checked", "", 1), []),
    "R's write.table": (CLEAN.rename(index=lambda k: str(k + 1)).to_csv(sep=" ", quoting=2).removeprefix('"" '), []),
    "Fortran": (CLEAN.to_csv(index=False, sep=" ", float_format="%.6e").replace("e", "D"), []),
    "a separator after each row": (CSV.replace("\n", ",\n").replace(",\n", "\n", 1), []),
    "lists": ("s0, s1, s2, s3, s4, s5, E\n" + "\n".join(map(str, CLEAN.astype(object).to_numpy().tolist())), []),
    "settings as wide as the table": (f"seed,1,sweeps,20,L,6,ok\n{CSV}", []),
    "a line of sizes": (f"200 6\n{CSV}", []),
}


@pytest.mark.parametrize("case", LIKE_CLEAN)
def test_versions_of_one_table(case):
    content, ignore = LIKE_CLEAN[case]
    found = assert_reads(SPINS, saved(content), energies="E", ignore=ignore)
    np.testing.assert_array_equal(only(found.energies), ENERGIES)
    assert only(found.names) == [f"s{site}" for site in range(6)]


def test_all_that_is_skipped_is_named():
    lines = CLEAN.assign(operator="me").to_csv().splitlines()
    saved("\n".join(["Run 7", *lines[:50], "# pause", lines[0], *lines[50:]]), "runs/a.csv")
    for name in ("README.txt", "plot.png", "fit.py", "old/a.csv"):
        saved("", f"runs/{name}")
    account = repr(assert_reads(SPINS, "runs", energies="E", ignore="operator"))
    for part in ["200 snapshots of 6", "header: Run 7", "comments: line 52", "again: line 53", "numbers the rows"]:
        assert part in account
    for part in ["Ignored: operator", "no files of states: README.txt, fit.py", "data: plot.png", "glob can name: old"]:
        assert part in account


@pytest.mark.parametrize("has_header", [True, False])
def test_first_rows_with_missing_values_are_named_and_not_taken_for_titles(has_header):
    frame = CLEAN.astype(object)
    frame.iloc[0, :5] = frame.iloc[1, :4] = "NA"
    path, energies = saved(frame.to_csv(index=False, header=has_header)), "E" if has_header else "column6"
    assert re.search(
        f"2 states: s.csv, line {1 + has_header}.*line {2 + has_header}", refusal(path, "energies", energies=energies)
    )
    spins = only(read_snapshots(path, energies=energies).spins)
    assert (spins.shape, spins.mask.sum()) == ((200, 6), 9)
    assert (spins == SPINS).all()
    data = Files(path, "energies", energies=energies, missing="drop", test_share=0)
    np.testing.assert_array_equal(data.split("train").inputs, SPINS[2:])
    assert data.split("train").rows.tolist() == list(range(2, 200))
    unknown = saved(frame.replace("NA", "x").to_csv(index=False, header=has_header))
    assert first_advice(refusal(unknown, "energies", energies=energies)) == {"na_values": ["x"]}


@pytest.mark.parametrize(("form", "decimal"), [("{:,}", "point"), ("{:_}", "comma")])
def test_thousands_are_never_taken_for_decimals(form, decimal):
    energies = (300 * ENERGIES).round().astype(int)
    path = saved(CLEAN.assign(E=[form.format(own).replace("_", ".") for own in energies]).to_csv(sep="\t", index=False))
    assert "data.decimal" in refusal(path, "energies", energies="E")
    np.testing.assert_array_equal(only(read_snapshots(path, energies="E", decimal=decimal).energies), energies)


def test_an_empty_column_between_tabs_keeps_its_place():
    found = read_snapshots(saved(CLEAN.iloc[:, :6].assign(s2="").to_csv(sep="\t", index=False, header=False)))
    assert only(found.spins).mask.all(axis=0).tolist() == [False, False, True, False, False, False]
    assert_reads(SPINS, saved("\n".join("\t\t".join(map(str, row)) for row in SPINS)))


def test_numbers_are_the_nearest_floats():
    energies = GENERATOR.normal(size=200)
    found = read_snapshots(saved(CLEAN.assign(E=energies).to_csv(float_format="%.18e")), energies="E")
    np.testing.assert_array_equal(only(found.energies), energies)


def test_files_with_other_spins_are_not_joined():
    saved(CSV, "runs/a.csv"), saved(CLEAN.rename(columns={"s5": "s6"}).to_csv(), "runs/b.csv")
    assert "lacks s5 and adds s6" in refusal("runs", "energies", energies="E")


@pytest.mark.parametrize("letters", ["-+", "01", "↓↑", "DU"])
def test_states_with_no_separator(letters):
    spins = np.vstack([-np.ones((5, 6), int), SPINS])
    words = ["".join(letters[int(spin > 0)] for spin in state) for state in spins]
    assert_reads(spins, saved("\n".join(words)))
    table = pd.DataFrame({"bits": words, "shots": np.arange(205) % 7})
    assert only(assert_reads(spins, saved(table.to_csv(index=False)), counts="shots").counts).sum() == table.shots.sum()
    assert "line 3: 5 spins" in refusal(saved("\n".join([*words[:2], words[2][1:], *words[3:]])))


@pytest.mark.parametrize(
    ("path", "name", "value"),
    [
        ("T=5.0E-01.npy", "T", 0.5),
        ("T=1.0E+01.npy", "T", 10),
        ("T=.5/seed_3/spins.npy", "T", 0.5),
        ("2024-03-01T1030_T=2.txt", "T", 2),
        ("T100_T=2.5.txt", "T", 2.5),
        ("20240301T1030.txt", "T", None),
        ("L8_h=-0.25.npy", "h", -0.25),
        ("beta_0p44.npy", "beta", 0.44),
    ],
)
def test_values_in_names(path, name, value):
    assert value_in_path(path, name) == value


def test_a_control_value_of_any_sign_and_a_dash_that_may_be_one():
    for field, states in zip([-0.5, 0, 0.5, 2], LATTICES, strict=True):
        saved(states, f"runs/h={field}/spins.npy")
    found = read_snapshots("runs", control="h")
    np.testing.assert_array_equal(only(found.spins)[only(found.control) == -0.5], LATTICES[0])
    assert "share one control value" in refusal("runs", control="h")
    assert "cannot use data.control yet" in refusal("runs", "phases", control="h", ordered_below=1, disordered_above=1)
    assert "positive or negative" in refusal(saved(STATES, "h-0.5.npy"), control="h")


def test_each_dataset_has_its_own_temperature():
    with h5py.File("s.h5", "w") as file:
        for temperature, states in zip(SCAN, LATTICES, strict=True):
            file[f"run_{temperature}"] = file[f"scan/T={temperature}/spins"] = states
            file[f"run_{temperature}"].attrs["T"] = temperature
        file["groups/a/spins"], file["groups/b/spins"], file["bare"] = LATTICES[:3]
        file["groups/a"].attrs["beta"], file["groups/b/T"] = -1.0, 7.0
    for spins, source, expected in [("run_3.5", "T", 3.5), ("/groups/b/spins", "T", 7), ("bare", "/groups/b/T", 7)]:
        assert set(only(read_snapshots("s.h5", spins=spins, temperatures=source).temperatures)) == {expected}
    assert set(only(read_snapshots("s.h5", spins="groups/a/spins", control="beta").control)) == {-1}
    assert "data.control=beta is not a file" in refusal("s.h5", spins="groups/b/spins", control="beta")
    found = assert_reads(STATES, "s.h5", spins="run_*", temperatures="T")
    np.testing.assert_array_equal(only(found.temperatures), SCAN.repeat(50))
    assert "data.spins" in refusal("s.h5")


def test_scans_in_one_array_in_folders_and_under_comments():
    np.savez("scan.npz", configs=LATTICES, T=SCAN)
    np.savez("last.npz", configs=LATTICES.transpose(2, 3, 1, 0), T=SCAN)
    for temperature, states in zip(SCAN, LATTICES, strict=True):
        saved(states, f"runs/T={temperature}/seed1/spins.npy")
        saved(states.sum(axis=(1, 2)), f"runs/T={temperature}/seed1/energies.txt")
        pictures(Path(f"pictures/T={temperature}"), states)
        with Path("blocks.txt").open("a") as file:
            np.savetxt(file, states.reshape(50, 64), "%d", header=f"T = {temperature}")
    with zipfile.ZipFile("pictures.zip", "w") as archive:
        for file in Path("pictures").rglob("*.png"):
            archive.write(file)
    cases = {
        "scan.npz": {"temperatures": "T"},
        "last.npz": {"temperatures": "T", "axes": ["y", "x", "state", "control"]},
    }
    for path, options in (cases | {"runs": {"energies": "energies.txt"}, "pictures.zip": {}, "blocks.txt": {}}).items():
        np.testing.assert_array_equal(only(assert_reads(STATES, path, **options).temperatures), SCAN.repeat(50))
    np.testing.assert_array_equal(only(read_snapshots("runs", energies="energies.txt").energies), STATES.sum((1, 2)))
    assert "data.axes" in refusal("scan.npz")


@pytest.mark.parametrize(
    ("array", "name", "axes"),
    [
        (SPINS[:60].T, "s.txt", ["spin", "state"]),
        (SPINS[:64].T, "s.npy", ["spin", "state"]),
        (STATES[:20, :4, :4].transpose(1, 2, 0), "s.npy", ["y", "x", "state"]),
        (SPINS.reshape(4, 50, 6).transpose(0, 2, 1), "s.npy", ["state", "spin", "state"]),
        (STATES[:4].reshape(16, 16), "s.npy", None),
    ],
)
def test_states_and_spins_are_not_swapped_in_silence(array, name, axes):
    assert "data.axes" in refusal(saved(array, name))
    if axes:
        inputs = Files(name, "snapshots", axes=axes, test_share=0).split("train").inputs
        np.testing.assert_array_equal(
            inputs, (SPINS if "spin" in axes else STATES[:, :4, :4].reshape(200, 16))[: len(inputs)]
        )


def test_shapes_that_a_flat_file_leaves_open():
    path = saved(STATES.reshape(200, 64), "s.txt")
    assert "Assumed that 64 spins make 8 × 8. If not, set shape=[4, 4, 4]" in repr(assert_reads(STATES, path))
    for shape in [(4, 4, 4), (4, 16), (64,)]:
        assert_reads(STATES.reshape(200, *shape), path, shape=shape)
    assert "whole states of 7 × 9" in refusal(path, shape=[7, 9])
    blocks = saved("\n\n".join("\n".join(" ".join(map(str, row)) for row in state) for state in STATES[:, :5]))
    assert first_advice(refusal(blocks)) == {"shape": [5, 8]}
    assert_reads(STATES[:, :5], blocks, shape=[5, 8])
    assert "three dimensions yet" in refusal(path, "phases", shape=[4, 4, 4])


@pytest.mark.parametrize("first", ["+--+--", "------"])
def test_a_first_state_unlike_the_rest_is_no_header(first):
    assert len(read_snapshots(saved("\n".join([first, *["++++++"] * 20])))) == 21


def test_a_valid_first_row_of_a_table_is_kept_and_its_columns_stay_in_place():
    frame = pd.DataFrame({"a": np.linspace(0, 1, 40), "y": np.arange(40) * 2.5, "c": np.arange(40) % 3 / 2})
    trailing = frame.to_csv(index=False).replace("\n", ",\n").replace(",\n", "\n", 1)
    assert Table(saved(trailing), "y").targets.tolist() == frame.y.tolist()
    assert len(Table(saved("a,y\nzebra,horse\n" + "cat,dog\nant,bee\n" * 20), "y").inputs) == 41


LINES = [" ".join(map(str, row)) for row in STATES.reshape(-1, 8)]
SHIFTED = CLEAN.iloc[:, :6].to_csv().removeprefix(",").replace("\n", ",\n", 1)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (
            "\n\n".join("\n".join(LINES[k : min(k + 8, 51)]) for k in range(0, 51, 8)),
            {},
            "line 55: this block has 3 rows",
        ),
        (CSV, {"spins": "Q*"}, "matches no column"),
        (CLEAN.assign(E="-1.580").to_csv(sep=";"), {"energies": "E"}, "data.decimal"),
        (SHIFTED, {}, "shifted by one"),
        ("[1 -1 1\n-1 1 1]\n" * 30, {}, "Remove the marks"),
        ('"Run 7\n' + "1 -1 1\n" * 30, {}, "never closed"),
        ("010110 48\n110100 7\n000001 19\n", {}, "data.counts=column1"),
    ],
)
def test_doubtful_tables_are_refused(content, options, message):
    assert message in refusal(saved(content), **options)


def test_labels_in_a_table_of_their_own_are_matched_by_name():
    pictures(Path("runs"), STATES[:12])
    phases = pd.Series(np.arange(12) // 6, [f"state{k}.png" for k in range(12)], name="label")
    saved(phases.sort_index().rename_axis("file").to_csv(), "runs/phases.csv")
    assert only(read_snapshots("runs", labels="phases.csv").labels).tolist() == phases.tolist()
    saved(pd.get_dummies(phases.map({0: "ordered", 1: "disordered"})).to_csv(index=False), "hot.csv")
    assert only(read_snapshots("runs/*.png", labels="hot.csv").labels).tolist() == phases.tolist()


@pytest.mark.parametrize(
    ("name", "array", "options"),
    [
        ("v5.mat", STATES[:64], {}),
        ("s.npz", STATES[:64].transpose(1, 2, 0), {}),
        ("s.npz", STATES[:8].reshape(64, 8), {}),
        ("v73.mat", STATES[:64].reshape(4, 16, 8, 8).T, {"temperatures": "T"}),
    ],
)
def test_a_size_never_scrambles_as_many_states_as_sites(name, array, options):
    ARRAY_WRITERS[name](Path(name), {"x": array, "T": SCAN})
    assert_reads(STATES[: array.size // 64], name, size=8, **options)


def test_values_that_do_not_go_with_each_state_are_not_spread_over_them():
    np.savez("scan.npz", x=LATTICES, T=SCAN, mean=SCAN - 4, grid=np.linspace(1, 3, 8))
    assert "4 energies for 200 states" in refusal("scan.npz", temperatures="T", energies="mean")
    assert "8 temperatures for 200 states" in refusal(
        saved(STATES, "s.npy"), temperatures=saved(SCAN.repeat(2), "T.npy")
    )
    np.savez("runs.npz", **{f"run{k}": own[:4] for k, own in enumerate(LATTICES)}, T=SCAN)
    assert (
        only(read_snapshots("runs.npz", spins="run*", temperatures="T").temperatures).tolist()
        == SCAN.repeat(4).tolist()
    )


def test_snapshots_at_several_settings_are_not_pooled():
    for number, half in enumerate(np.split(SPINS, 2)):
        saved(half, f"named/beta=0.{number + 3}.npy")
        Path("stored").mkdir(exist_ok=True)
        np.savez(f"stored/{number}.npz", x=half, T=number + 2.0)
    assert "beta differs" in refusal("named")
    assert "T differs" in refusal("stored")
    assert len(Files("stored", "snapshots", ignore=["T"], test_share=0).split("train")) == 200


def test_what_a_binary_file_hides():
    with Path("twice.npy").open("wb") as file:
        np.save(file, SPINS), np.save(file, SPINS)
    assert "goes on after its array" in refusal("twice.npy")
    np.save("fill.npy", np.where(np.eye(200, 6), -99.9, SPINS).astype("f4"))
    assert only(read_snapshots("fill.npy", na_values=[-99.9]).spins).mask.sum() == 6
    assert_reads(3 * (SPINS > 0), saved(3 * (SPINS > 0), "potts.npy"), q=4)
    np.save("record.npy", np.rec.fromarrays([SPINS, ENERGIES], [("sample", "i1", 6), ("energy", "f8")]))
    assert_reads(SPINS, "record.npy", energies="energy")
    with h5py.File("s.h5", "w") as file:
        file["T"], file["a/x"], file["a/T"], file["out"] = 9.0, SPINS, 2.0, h5py.ExternalLink("other.h5", "x")
        file["b/x"], file["b/T"] = h5py.SoftLink("/a/x"), file["a/T"]
    assert re.search(r"(?s)at T = 2\n.*outward link", repr(read_snapshots("s.h5", spins="b/x", temperatures="T")))


def test_a_file_for_each_lattice():
    for number, state in enumerate(STATES[:30]):
        saved(state, f"runs/{number}.txt")
    assert_reads(STATES[:30], "runs")
    assert first_advice(refusal("runs")) == {"axes": ["y", "x"]}


@pytest.mark.parametrize("values", [[0, 1, 2], [-1, 0, 1], np.arange(1, 17), np.linspace(0, 5.236, 6), list("ACGT")])
def test_more_states_than_two(values):
    codes = GENERATOR.integers(len(values), size=(200, 6))
    path = saved(pd.DataFrame(np.array(values)[codes]).to_csv(index=False, header=False))
    assert_reads(codes, path)
    assert "more than two states a site yet" in refusal(path)


def test_a_stray_value_is_no_third_state():
    for value, rows in [(-999, slice(40)), (9, slice(40)), (0, 7)]:
        spins = SPINS.copy()
        spins[rows, 2 if rows == 7 else slice(None, None, 2)] = value
        for name in ("s.txt", "s.npy"):
            assert first_advice(refusal(saved(spins, name))) == {"na_values": [value]}
            assert (only(read_snapshots(name, na_values=value).spins).mask == (spins == value)).all()
    assert_reads(spins + 1, name, q=3)
    assert "over 16 different values" in refusal(saved(GENERATOR.normal(size=(200, 6)), "s.npy"))


def test_two_values_keep_their_meaning_in_a_file_that_has_only_one():
    saved(np.ones((200, 6)), "runs/a.txt"), saved((SPINS + 3) // 2, "runs/b.txt")
    expected = np.vstack([-np.ones((200, 6)), SPINS])
    assert "1 is down and 2 is up" in repr(assert_reads(expected, "runs"))
    assert_reads(-expected, "runs", up=1)
    saved(SPINS > 0, "runs/a.txt"), saved(SPINS, "runs/b.txt")
    assert_reads(np.vstack([SPINS, SPINS]), "runs")


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (np.array([1, 2]), {}),
        (np.array([-1, 1]), {}),
        (np.array([1, 0]), {"ordered_label": 1}),
        (np.array(["ferro", "para"]), {}),
        (np.array(["low", "high"]), {"ordered_label": "low"}),
        (np.eye(2), {}),
    ],
)
def test_labels_in_any_coding(labels, options):
    phases = np.arange(200) // 100
    np.savez("s.npz", X=STATES, y=labels[phases])
    saved(pd.DataFrame(labels[phases]).to_csv(index=False, header=False), "y.txt")
    for source in ("y", "y.txt"):
        np.testing.assert_array_equal(only(read_snapshots("s.npz", spins="X", labels=source, **options).labels), phases)


def test_labels_from_folders():
    pictures(Path("runs/ordered"), STATES[:3]), pictures(Path("runs/disordered"), STATES[3:5])
    assert only(assert_reads(STATES[[3, 4, 0, 1, 2]], "runs", labels="folder").labels).tolist() == [1, 1, 0, 0, 0]


def test_containers_of_other_programs():
    raster = GENERATOR.random((6, 500)) < 0.2
    expected = np.where(raster.T, 1, -1)
    scipy_io.savemat("sparse.mat", {"data": {"raster": sparse.csc_array(raster * 1.0), "animal": "newt", "bin": 0.02}})
    ARRAY_WRITERS["v73.mat"](Path("v73.mat"), {"raster": raster.astype("u1")})
    matrix = sparse.csc_array(raster * 1.0)
    hdf5(Path("sparse73.mat"), {"r/data": matrix.data, "r/ir": matrix.indices, "r/jc": matrix.indptr}, b"MATLAB 7.3")
    with h5py.File("sparse73.mat", "r+") as file:
        file["r"].attrs["MATLAB_sparse"] = 6
    torch.save([torch.tensor(state).bfloat16() for state in expected], "list.pt")
    pd.DataFrame({"state": list(expected)}).to_parquet("lists.parquet")
    packed(Path("s.npy.gz"), Path(saved(expected, "s.npy")).read_bytes())
    for path in ("sparse.mat", "v73.mat", "sparse73.mat", "list.pt", "lists.parquet", "s.npy.gz"):
        assert_reads(expected, path)
    frames = [Image.fromarray(state > 0) for state in STATES[:9]]
    frames[0].save("film.tif", save_all=True, append_images=frames[1:])
    assert_reads(STATES[:9], "film.tif")


def test_a_workbook_with_several_tables_and_the_same_formats_for_data_table():
    rows = [CLEAN.columns.tolist(), *CLEAN.astype(object).to_numpy().tolist()]
    workbook(Path("s.xlsx"), first=rows[:50], second=rows)
    assert "data.sheet" in refusal("s.xlsx", "energies", energies="E")
    assert "not first" in repr(assert_reads(SPINS, "s.xlsx", energies="E", sheet="second"))
    CLEAN.to_parquet("s.parquet")
    clean = Table(saved(CSV), "E").digests(["train", "test"])
    for path in ("s.xlsx", "s.parquet", packed(Path("s.zip"), CSV.encode()), saved(CSV.encode("utf-16"), "s.txt")):
        assert Table(path, "E", sheet="second").digests(["train", "test"]) == clean


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_what_is_no_array_is_skipped_and_never_run():
    np.savez("s.npz", s=SPINS, E=ENERGIES, meta="abc", trap=np.array([Trap()]))
    with zipfile.ZipFile("s.npz", "a") as archive:
        archive.writestr("notes.txt", "hello")
    assert "no array of numbers: trap, notes.txt" in repr(assert_reads(SPINS, "s.npz", energies="E"))
    torch.save({"spins": torch.tensor(SPINS), "trap": Trap()}, "s.pt")
    assert "could run code" in refusal("s.pt")
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    "name", [*ARRAY_WRITERS, "s.parquet", "s.xlsx", "s.zip", "s.csv.gz", "s.bz2", "s.npy", "s.png"]
)
def test_damaged_files_get_a_message(name):
    path = Path(name)
    writers = {".parquet": lambda: CLEAN.iloc[:, :6].to_parquet(name), ".xlsx": lambda: workbook(path, a=SPINS)}
    writers |= {".npy": lambda: np.save(name, SPINS), ".png": lambda: Image.fromarray(SPINS > 0).save(name)}
    if name in ARRAY_WRITERS:
        ARRAY_WRITERS[name](path, {"spins": SPINS})
    else:
        writers.get(path.suffix, lambda: packed(path, CLEAN.iloc[:, :6].to_csv().encode()))()
    whole = path.read_bytes()
    for share in (0, 0.01, 0.3, 0.7):
        assert name in refusal(saved(whole[: int(share * len(whole))], name))


def test_input_past_the_limits_is_refused_before_it_is_parsed(monkeypatch):
    monkeypatch.setattr(text, "MAX_LINES", 1_000)
    assert "over 1,000 lines" in refusal(packed(Path("s.zip"), b"0 1\n" * 2_000))
    with h5py.File("s.h5", "w") as file:
        file.create_dataset("spins", (sources.MAX_UNPACKED_BYTES, 4), "i1", compression="gzip")
    assert "once it is unpacked" in refusal("s.h5")
    torch.save(torch.ones(1).expand(2**30, 2**20), "s.pt")
    assert "would need about" in refusal("s.pt")


@pytest.mark.slow
def test_a_small_archive_of_gigabytes_is_refused():
    saved(gzip.compress((b"1 " * 400 + b"\n") * 2**16) * 90, "s.txt.gz")
    assert re.search(r"over [\d,]+ MB once", refusal("s.txt.gz"))


@pytest.mark.parametrize(
    ("name", "options", "headline"),
    [
        ("retina", {"axes": ["state", "spin", "state"]}, "283,041 snapshots of 160 spins"),
        ("annealer", {"counts": "column0"}, "500,000 snapshots of 62 spins in 252,310 rows"),
        (
            "rydberg",
            {"axes": ["y", "x", "control", "state"], "control": "params"},
            "12,000 snapshots of 16 × 16 spins at 24 control",
        ),
    ],
)
def test_published_files(real, name, options, headline):
    found = read_snapshots(folder := real(f"wild/{name}"), **options)
    assert repr(found).startswith(headline)
    if name == "retina":
        expected = scipy_io.loadmat(next(folder.glob("*.mat")))["bint"][5, :, 7]
        np.testing.assert_array_equal(only(found.spins)[5 * 953 + 7] > 0, expected)
    elif name == "rydberg":
        arrays = np.load(next(folder.glob("*.npz")))
        np.testing.assert_array_equal(only(found.spins)[20 * 500 + 7] > 0, arrays["rydberg_data"][:, :, 20, 7])
        assert only(found.control)[20 * 500 + 7] == arrays["params"][20]
    else:
        expected = pd.read_csv(next(folder.glob("*.zip")), header=None, nrows=9)
        np.testing.assert_array_equal(np.column_stack([only(found.counts)[:9], only(found.spins)[:9]]), expected)
