"""Reading the user's files, however they were saved."""

import gzip
import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spinbayes.data.files import Files
from spinbayes.errors import UserError
from spinbayes.tasks.snapshots import simulate

SPINS = np.random.default_rng(0).choice([-1, 1], (12, 5, 5))
FLAT = SPINS.reshape(12, 25)
ENERGIES = np.arange(12) * -1.25 + 3
FRAME = pd.DataFrame(FLAT).add_prefix("s").assign(E=ENERGIES)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(text, name="spins.txt"):
    with open(name, "w", encoding="utf-8", newline="") as file:  # noqa: PTH123
        file.write(text)
    return name


def lines(rows, separator=" ", end="\n", form="{}"):
    return "".join(separator.join(form.format(value) for value in row) + end for row in rows)


def read(path, task="phases", **options):
    return Files(str(path), task, evaluating=True, **options).split("test")


@given(
    separator=st.sampled_from([" ", "   ", "\t", ",", ", ", ";", "|"]),
    end=st.sampled_from(["\n", "\r\n", "\r", "\n\n", " \n"]),
    form=st.sampled_from(["{}", "{:+d}", "{:.1f}", "{:.3e}"]),
    top=st.sampled_from(["", "\ufeff", "# L = 5, seed 3\n", "Ising run 7\n\n", "header", "numbered"]),
    binary=st.booleans(),
    trailing=st.booleans(),
)
def test_every_spelling_of_a_text_file_reads_the_same(tmp_path_factory, separator, end, form, top, binary, trailing):
    top = {"header": lines([range(25)], separator, form="s{}"), "numbered": lines([range(25)], separator)}.get(top, top)
    text = top + lines((FLAT > 0).astype(int) if binary else FLAT, separator, separator * trailing + end, form)
    np.testing.assert_array_equal(read(write(text, tmp_path_factory.mktemp("text") / "s.txt")).inputs[:, 0], SPINS)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (lines((FLAT > 0).astype(int), "", "\r\n"), {}),
        (lines(np.where(FLAT > 0, "+", "-"), ""), {}),
        (lines(FLAT).replace("-", "−"), {}),
        (lines(FLAT > 0, ","), {}),
        (lines(FLAT, ",", form='"{}"') + ",,,\n", {}),
        ("\n".join(lines(state) for state in SPINS), {}),
        (lines(SPINS.reshape(-1, 5)), {"size": 5}),
        (pd.DataFrame(FLAT).to_csv(), {}),
        (FRAME.to_csv(index=False), {"ignore": ["E"]}),
        (FRAME.assign(E="first run").to_csv(index=False), {"ignore": ["E"]}),
    ],
)
def test_other_layouts_of_text(text, options):
    np.testing.assert_array_equal(read(write(text), **options).inputs[:, 0], SPINS)


@pytest.mark.parametrize(
    "array",
    [SPINS, FLAT, SPINS > 0, SPINS[:, None].astype("f4"), SPINS[..., None].astype(">i2"), np.asfortranarray(SPINS)],
)
def test_binary_files(array):
    np.save("s.npy", array)
    np.savez_compressed("s.npz", configs=array, E=ENERGIES, T=2.5, other=np.full((3, 3), 0.5))
    with h5py.File("s.h5", "w") as file:
        file["run/configs"], file["E"], file.attrs["T"] = array, ENERGIES, 2.5
    np.testing.assert_array_equal(read("s.npy").inputs[:, 0], SPINS)
    for name in ("s.npz", "s.h5"):
        split = read(name, "energies", energies="E", temperatures="T")
        np.testing.assert_array_equal(split.inputs, FLAT)
        np.testing.assert_array_equal([split.targets, split.temperatures], [ENERGIES, [2.5] * 12])


@pytest.mark.parametrize(
    "text",
    [
        FRAME.to_csv(index=False),
        FRAME.to_csv(),
        FRAME.to_csv(index=False).replace("\n", "\n" + "-," * 25 + "eV\n", 1),
        FRAME.to_csv(index=False, sep=";", decimal=","),
        FRAME.to_csv(index=False, sep="\t", decimal=","),
        "Run 1\n# " + FRAME.to_csv(index=False, sep=" "),
    ],
)
def test_a_named_column(text):
    split = read(write(text), "energies", energies="E")
    np.testing.assert_array_equal(split.inputs, FLAT)
    np.testing.assert_array_equal(split.targets, ENERGIES)


@pytest.mark.parametrize(
    "text",
    [
        lines(ENERGIES[:, None]),
        lines([ENERGIES], ","),
        "energy\r\n" + lines(ENERGIES[:, None]),
        pd.Series(ENERGIES, name="E").to_csv(),
    ],
)
def test_values_from_another_file(text):
    with gzip.open("spins.txt.gz", "wt") as file:
        file.write(lines(FLAT))
    np.testing.assert_array_equal(read("spins.txt.gz", "energies", energies=write(text, "e.txt")).targets, ENERGIES)


def test_labels_as_words_and_energies_that_look_like_spins():
    path = write(lines(FLAT))
    assert read(path, labels=write("ordered\nDisordered\n" * 6, "y.txt")).targets.tolist() == [0, 1] * 6
    assert read(path, "energies", energies=write("10\n11\n" * 6, "e.txt")).targets.tolist() == [10, 11] * 6


@pytest.mark.parametrize("path", ["runs", "runs/*.npy"])
def test_temperatures_come_from_file_names_in_natural_order(path, tmp_path):
    (tmp_path / "runs").mkdir()
    for name, part in zip(["L5_T=2.25", "L5_T=9", "L5_T=10.5"], np.split(SPINS, 3), strict=True):
        np.save(f"runs/{name}.npy", part)
    write("About these runs", "runs/README.txt")
    split = read(path)
    np.testing.assert_array_equal(split.inputs[:, 0], SPINS)
    assert split.temperatures.tolist() == [2.25] * 4 + [9] * 4 + [10.5] * 4


@pytest.mark.parametrize("name", ["T2.25.npy", "L20T2p25.npy", "ising_T_2.25_seed1.npy"])
def test_spellings_of_a_temperature(name):
    np.save(name, SPINS)
    assert read(name).temperatures[0] == 2.25


def changed(row, column, value):
    rows = FLAT.astype(object)
    rows[row, column] = value
    return rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines(FLAT)[:-8], "line 12: .* cells, where line 1 has 25"),
        (lines(changed(4, 2, 0)), "line 5, column2: 0 is not a spin"),
        (lines(changed(4, 2, "nan")), "missing values .* line 5, column2"),
        (lines(changed(0, 2, "l")), "line 1, column2: l is not a spin"),
        (lines(changed(3, 2, ""), ","), "missing values .* line 4, column2"),
        ("01x010101\n010101010\n", "line 1"),
        (lines(FLAT[:, :11]), "not L × L"),
        (lines(np.ones((16, 16), int)), "data.size=16 or data.size=4"),
        (FRAME.rename(columns={"E": "label"}).assign(label=1).to_csv(index=False), "data.labels=label"),
        ("", "is empty"),
    ],
)
def test_faulty_text_is_refused_with_its_place(text, message):
    with pytest.raises(UserError, match=message):
        read(write(text))


@pytest.mark.parametrize(
    ("option", "text", "message"),
    [
        ("energies", "1.5\n" * 11, "11 energies for 12 states"),
        ("energies", "1.5\n" * 7 + "inf\n" * 5, "line 8, .*finite"),
        ("energies", "1,5\n" * 12, "decimal marks"),
        ("energies", "".join(f"{k},5\n" for k in range(12)), "decimal marks"),
        ("labels", "1\n2\n2\n3\n" * 3, "two labels.* has 1, 2, 3"),
        ("temperatures", "-1\n" * 12, "positive temperature"),
    ],
)
def test_faulty_values_are_refused(option, text, message):
    with pytest.raises(UserError, match=message):
        read(write(lines(FLAT)), **{option: write(text, "values.txt")})


def test_damaged_and_ambiguous_binary_files(tmp_path):
    np.save("cut.npy", SPINS)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:-50])
    np.savez("two.npz", a=SPINS, b=SPINS)
    np.save("T2_25.npy", SPINS)
    write("nonsense", "bad.h5")
    cases = {
        "cut.npy": "cut off",
        "bad.h5": "damaged",
        "two.npz": "data.spins",
        "T2_25.npy": "T=2.25",
        "no.npy": "names no",
    }
    for name, message in cases.items():
        with pytest.raises(UserError, match=message):
            read(name)


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_no_file_runs_code(tmp_path):
    np.save("s.npy", np.array([Trap()]))
    np.savez("s.npz", spins=np.array([[Trap()]]))
    (tmp_path / "s.pkl").write_bytes(pickle.dumps(Trap()))
    for name in ("s.npy", "s.npz", "s.pkl"):
        with pytest.raises(UserError):
            read(name)
    assert not (tmp_path / "sprung").exists()


def test_sorted_rows_reach_every_split_and_labels_follow_the_users_windows():
    temperatures = np.repeat([10.0, 20, 30, 40, 50], 200)
    np.savez("s.npz", spins=np.ones((1_000, 4, 4)), T=temperatures)
    data = Files("s.npz", "phases", temperatures="T", ordered_below=25, disordered_above=35)
    assert sorted(np.concatenate(list(data.rows.values()))) == list(range(1_000))
    assert data.split("critical").targets is None
    for name in ("train", "val", "test"):
        split = data.split(name)
        assert set(split.temperatures.tolist()) == {10, 20, 40, 50}
        assert (split.targets == (split.temperatures > 30)).all()
    with pytest.raises(UserError, match="no state is disordered"):
        Files("s.npz", "phases", temperatures="T", ordered_below=25, disordered_above=60).split("train")


def test_a_run_on_files_is_evaluated_without_them_and_on_new_ones_in_order(commands, tmp_path):
    spins = simulate(9, [1.5, 4.0], 100).spins[9].reshape(200, -1)
    np.savez("s.npz", spins=spins, y=np.arange(200) >= 100, swapped=np.arange(200) < 100)
    run = commands.train("data=files data.path=s.npz data.labels=y trainer.max_steps=150")
    assert "look reversed" not in (run / "report.html").read_text()
    swapped = commands.evaluate(run, "data=files data.path=s.npz data.labels=swapped")
    assert "look reversed" in (swapped / "report.html").read_text()
    (tmp_path / "s.npz").unlink()
    assert commands.metrics(commands.evaluate(run))["test/nll"] == commands.metrics(run)["test/nll"]
    table = pd.read_csv(commands.evaluate(run, f"data=files data.path={write(lines(spins[::-1]))}") / "predictions.csv")
    assert table["row"].tolist() == list(range(200))
    assert (table["prediction"] == (table["row"] < 100)).mean() > 0.9


def test_wild_snapshots_train_at_the_defaults(commands, real):
    folder = real("wild/square_L20")
    run = commands.train(f"data=files data.path={folder}/Xtest.dat data.labels={folder}/ytest.txt")
    assert commands.metrics(run)["test/accuracy"] >= 0.95


def test_a_time_series_is_refused_with_what_it_holds(commands, real):
    assert "inputs float64[10000]" in commands.refusal(
        f"data=files data.path={real('wild/time_series')} data.task=snapshots"
    )
