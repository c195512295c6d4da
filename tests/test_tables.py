"""`data=table`: its reader, its splits and its encoding."""

import csv
import gzip
import io
import re
import shlex

import numpy as np
import pandas as pd
import pytest
import torch
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError
from sklearn import datasets

from spinbayes.api import load_run
from spinbayes.data.encoding import AnyEncoding
from spinbayes.data.plane import Blobs, Moons
from spinbayes.data.splitting import split_rows
from spinbayes.data.table import Table
from spinbayes.errors import UserError
from spinbayes.reading import cells as tables

SPLITS = ("train", "val", "test")


def cells(n=60):
    generator = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "mass": generator.normal(3000, 900, n).round(2),
            "length": generator.normal(-5, 2, n).round(2),
            "site": generator.choice(["north, upper", "Süd", "east; low"], n),
            "stained": generator.random(n) < 0.5,
            "diagnosis": generator.choice(["benign", "malignant"], n, p=[0.7, 0.3]),
        }
    )


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """The Table of a DataFrame, a text or bytes."""
    path = tmp_path_factory.mktemp("tables") / "cells.csv"

    def table(content, target="diagnosis", **options):
        text = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return Table(str(path), target, **options)

    return table


def changed(row, name, value):
    frame = cells().astype(object)
    frame.loc[row, name] = value
    return frame


def test_columns_are_standardised_or_one_hot_and_rows_keep_their_positions(read):
    frame = cells()
    data = read(frame)
    assert (data.task, data.n_classes, data.encoding.classes) == ("classes", 2, ("benign", "malignant"))
    assert sorted(torch.cat([data.split(name).rows for name in SPLITS]).tolist()) == list(range(60))
    train, test = (frame.iloc[data.split(name).rows] for name in ("train", "test"))
    standard = {
        name: (test[name] - train[name].mean()) / train[name].std(ddof=0) for name in ("mass", "length", "stained")
    }
    expected = np.column_stack([standard["mass"], standard["length"], pd.get_dummies(test.site), standard["stained"]])
    np.testing.assert_allclose(data.split("test").inputs, expected, atol=1e-6)
    assert data.split("test").targets.tolist() == (test.diagnosis == "malignant").tolist()


def test_nothing_of_the_held_out_rows_reaches_the_training_inputs(read):
    frame, before = cells(), read(cells(), missing="fill")
    held_out = np.concatenate([before.rows["val"], before.rows["test"]])
    frame.loc[held_out, ["mass", "length", "site"]] = [1e6, np.nan, "elsewhere"]
    after = read(frame, missing="fill")
    assert after.split("train").digest() == before.split("train").digest()
    assert not after.split("test").inputs[:, 1:5].any()
    assert "site=elsewhere" in " ".join(after.notes)


@given(
    separator=st.sampled_from(",;\t| "),
    comma=st.booleans(),
    thousands=st.booleans(),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    labels=st.sampled_from([None, "", "Unnamed: 0", "R"]),
    extras=st.sets(st.sampled_from(["bom", "title", "gaps", "padding", "trailing", "upper", "header again"])),
)
def test_every_spelling_reads_like_the_clean_file(read, separator, comma, thousands, quoting, newline, labels, extras):
    def spelt(value):
        if isinstance(value, float):
            return format(value, ",.2f" if thousands else ".2f").translate(str.maketrans(".,", ",.") if comma else {})
        return str(value).upper() if isinstance(value, bool) and "upper" in extras else str(value)

    rows = [list(cells()), *([spelt(value) for value in row] for row in cells().to_numpy())]
    if labels is not None:
        rows = [[labels] * (labels != "R") + rows[0], *([str(k), *row] for k, row in enumerate(rows[1:]))]
    if "padding" in extras:
        rows = [[f" {cell} " for cell in row] for row in rows]
    if "trailing" in extras:
        rows = [[*row, ""] for row in rows]
    if "header again" in extras:
        rows.insert(30, rows[0])
    if "gaps" in extras:
        rows = [*rows[:9], [], *rows[9:], [""] * len(rows[1]), []]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=newline, skipinitialspace=True)
    writer.writerows([["Cells, by site"], []] * ("title" in extras) + rows)
    data, clean = read("\ufeff" * ("bom" in extras) + text.getvalue()), read(cells())
    assert data.digests(SPLITS) == clean.digests(SPLITS)
    assert data.encoding == clean.encoding


@pytest.mark.parametrize(
    ("values", "option", "task"),
    [
        (np.arange(60) % 20, None, "classes"),
        (np.arange(60) % 21, None, "regression"),
        (np.arange(60) % 3 * 1.0, None, "classes"),
        (np.arange(60) % 3 / 2, None, "regression"),
        (np.arange(60) % 3 == 0, None, "classes"),
        (np.arange(60) % 3, "regression", "regression"),
        (np.arange(60) % 3 / 2, "classes", "classes"),
    ],
)
def test_the_target_decides_the_task_unless_it_is_named(read, values, option, task):
    data = read(cells().assign(diagnosis=values), task=option)
    assert data.task == data.resolved_options()["task"] == task
    assert (f"Chose data.task={task}" in " ".join(data.notes)) == (option is None)
    test = data.split("test")
    expected = np.unique(values, return_inverse=True)[1] if data.n_classes else values
    assert test.targets.tolist() == expected[test.rows].tolist()
    assert test.targets.dtype == (torch.int64 if data.n_classes else torch.float64)


@given(st.lists(st.integers(1, 200), min_size=1, max_size=8), st.integers(0, 99))
def test_splits_part_the_rows_and_give_each_class_its_share(counts, seed):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts) + 1), [40, *counts]))
    rows = split_rows(labels, 0.2, 0.1, seed)
    assert sorted(np.concatenate(list(rows.values()))) == list(range(len(labels)))
    assert set(labels[rows["train"]]) == set(labels)
    due = (np.bincount(labels) - 1) * len(rows["test"]) / (len(labels) - len(counts) - 1)
    assert abs(np.bincount(labels[rows["test"]], minlength=len(due)) - due).max() <= 1
    assert not np.array_equal(rows["test"], split_rows(labels, 0.2, 0.1, seed + 1)["test"])


def with_line(number, line):
    lines = cells().to_csv(index=False).splitlines()
    return "\n".join([*lines[: number - 1], line, *lines[number - 1 :]])


REFUSED = {
    "stray word": (changed(4, "mass", "12o"), "line 6, column 'mass': '12o' is not a finite number.*na_values"),
    "infinity": (changed(4, "mass", "inf"), "line 6, column 'mass'"),
    "missing": (changed(4, "length", "NA"), "line 6, column 'length'.*data.missing=drop"),
    "missing target": (changed(4, "diagnosis", ""), "line 6, column 'diagnosis'"),
    "case": (changed(4, "diagnosis", "Benign"), "hardly differ"),
    "full stop": (changed(4, "site", "Süd."), "column 'site' has values that hardly differ"),
    "short line": (with_line(8, "1,2,Süd,True"), "line 8: 4 cells, where the header has 5"),
    "long line": (with_line(8, "1,2,3,Süd,True,benign"), "line 8: 6 cells"),
    "longer line": (with_line(8, "1,2,3,4,5,6,Süd,True,benign"), "line 8"),
    "open quote": (with_line(8, '1,2,"Süd,True,benign'), "stray quote"),
    "totals": (with_line(62, "9,9,Total,True,benign"), "line 62: 'Total'"),
    "one name twice": (cells().rename(columns={"length": " mass"}), "several columns named mass"),
    "decimals or thousands": ("x\tdiagnosis\n" + "1,234\ta\n987\tb\n" * 9, "line 2, column 'x'.*data.decimal=point"),
    "no such target": (cells().rename(columns={"diagnosis": "Diagnosis"}), "Did you mean 'Diagnosis'"),
    "one class": (cells().assign(diagnosis="benign"), "1 different values"),
    "only constants": (cells()[["diagnosis"]].assign(x=1), "no column that varies"),
    "too few rows": (cells().head(4).assign(diagnosis=list("abab")), "4 rows are too few"),
    "no rows": (cells().head(0), "no rows"),
    "empty": ("", "is empty"),
    "latin-1": (cells().to_csv().encode("latin-1"), "data.charset=cp1252"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_faults_are_refused_in_a_line(read, case):
    content, message = REFUSED[case]
    with pytest.raises(UserError, match=message) as refusal:
        read(content)
    assert "\n" not in str(refusal.value)


def test_lines_are_counted_through_cells_of_several_lines(read):
    with pytest.raises(UserError, match="line 5, column 'x'"):
        read('note,x,diagnosis\n"one\ntwo",1,a\nthree,2,b\nfour,,a\n', ignore=["note"])


@pytest.mark.parametrize(
    "extra",
    [
        {"row": range(60)},
        {"Patient ID": np.arange(60) ** 2},
        {"name": [f"cell {k}" for k in range(60)], "größe (id)": [f"{k} cm" for k in range(60)]},
    ],
)
def test_the_advice_on_identifiers_and_free_text_gives_the_clean_table(read, extra):
    with pytest.raises(UserError) as refusal:
        read(cells().assign(**extra))
    (typed,) = shlex.split(re.search(r"Set (.*), or use", str(refusal.value))[1])
    ignore = OverridesParser.create().parse_override(typed).value()
    assert read(cells().assign(**extra), ignore=ignore).digests(SPLITS) == read(cells()).digests(SPLITS)


def test_options_settle_what_is_in_doubt(read):
    assert read(cells().assign(year=range(1950, 2010)), numeric=["year"]).encoding.shape == (7,)
    assert read(cells().assign(doors=["2", "4", "5+"] * 20), categorical="doors").encoding.shape == (9,)
    assert read(cells().to_csv().encode("utf-16"), charset="utf-16").digests(SPLITS) == read(cells()).digests(SPLITS)
    in_doubt = "x\tdiagnosis\n" + "1,234\ta\n987\tb\n" * 9
    assert read(in_doubt, decimal="point").encoding.columns[0].high == 1234
    assert read(in_doubt, decimal="comma").encoding.columns[0].low == 1.234


def test_an_accent_is_the_same_however_it_is_saved(read):
    assert read(cells().to_csv().replace("ü", "u\u0308", 1)).encoding == read(cells()).encoding


def test_what_is_left_out_is_named(read):
    data = read("Cells\n" + cells().assign(lab=0.1, operator="me", blank=None).to_csv() + "# the end\n")
    assert data.digests(SPLITS) == read(cells()).digests(SPLITS)
    for note in ("header: Cells", "comments: line 63", "Column 1 has no name", "empty: blank", "lab, operator"):
        assert note in " ".join(data.notes)


def test_a_file_with_no_header_loses_no_row(read):
    assert read(cells().to_csv(index=False, header=False), "column4").digests(SPLITS) == read(cells()).digests(SPLITS)
    assert len(read(cells()[["site", "diagnosis"]].to_csv(index=False, header=False), "column1").inputs) == 60
    assert read(cells().set_axis(range(5), axis=1), 4).digests(SPLITS) == read(cells()).digests(SPLITS)


def test_missing_values_are_dropped_or_filled_on_request(read):
    frame = cells()
    frame.loc[::3, "mass"], frame.loc[1, "diagnosis"] = -999, None
    dropped, filled = (read(frame, missing=missing, na_values=[-999]) for missing in ("drop", "fill"))
    assert dropped.positions.tolist() == [row for row in range(60) if row % 3 and row != 1]
    assert "Dropped 21 rows" in " ".join(dropped.notes)
    train = filled.split("train")
    assert train.inputs[:, 1].tolist() == (train.rows % 3 == 0).tolist()
    assert not train.inputs[train.rows % 3 == 0, 0].any()
    assert filled.encoding.encode(frame.assign(mass=np.nan))[:, 1].all()


def test_sizes_past_the_limits_are_refused_before_parsing(read, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_CELLS", 100)
    with pytest.raises(UserError, match="over 100 cells"):
        read(cells())
    monkeypatch.setattr(tables, "MAX_BYTES", 2**20)
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 2**20))
    with pytest.raises(UserError, match="over 1 MB"):
        Table(str(tmp_path / "big.csv.gz"), "y")


def test_new_rows_in_any_container_are_encoded_as_in_training(read, tmp_path):
    frame = cells().assign(lab=7)
    data = read(frame)
    encoding = TypeAdapter(AnyEncoding).validate_json(data.encoding.model_dump_json())
    new = frame.iloc[data.split("test").rows]
    new.iloc[:, ::-1].to_csv(tmp_path / "new.csv", sep=";", decimal=",")
    features = new.drop(columns="diagnosis")
    for raw in (new.iloc[:, ::-1], new.to_dict("list"), new.to_dict("records"), features.values, tmp_path / "new.csv"):
        torch.testing.assert_close(encoding.encode(raw), data.split("test").inputs)
    for raw in (new.iloc[0], new.iloc[0].to_dict()):
        torch.testing.assert_close(encoding.encode(raw), data.split("test").inputs[:1])
    for raw, message in [
        (new.drop(columns="length"), "needs the columns length"),
        (new.assign(site="west"), "row 0, column 'site': 'west' was not in the table"),
        (new.assign(mass=np.nan), "data.missing=fill"),
        (new.assign(mass=new.mass * 1000), "same units"),
        (new.values, r"shape \(n, 5\)"),
        (new.head(0), "at least one row"),
    ]:
        with pytest.raises(UserError, match=message):
            encoding.encode(raw)


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_breast_cancer, datasets.load_diabetes])
def test_raw_and_standardised_rows_are_not_taken_for_each_other(read, load):
    frame = load(as_frame=True).frame
    data = read(frame, "target")
    for inputs in (data.inputs, *data.inputs.split(1), torch.zeros_like(data.inputs), 3 * data.inputs):
        data.encoding.check(inputs)
    with pytest.raises(UserError, match="expected standardised rows"):
        data.encoding.check(torch.tensor(frame.values[:, :-1]))
    with pytest.raises(UserError, match="look standardised"):
        data.encoding.encode(data.inputs)


def test_evaluating_applies_the_stored_encoding_to_every_row(read):
    trained, new = read(cells()), cells().query("diagnosis == 'malignant'").iloc[:, ::-1]
    test = read(new, None, evaluating=True, encoding=trained.encoding).split("test")
    assert torch.equal(test.inputs, trained.inputs[new.index.tolist()])
    assert test.targets.tolist() == [1] * len(new)
    unlabelled = read(new.drop(columns="diagnosis"), None, evaluating=True, encoding=trained.encoding)
    assert unlabelled.split("test").targets is None
    with pytest.raises(UserError, match="line 2, column 'diagnosis': 'other'"):
        read(new.assign(diagnosis="other"), None, evaluating=True, encoding=trained.encoding)


@pytest.mark.parametrize("damage", [{"shape": [5]}, {"classes": ["a", "a"]}, {"target": "mass"}, {"columns": []}])
def test_a_damaged_encoding_is_refused(read, damage):
    with pytest.raises(ValidationError):
        TypeAdapter(AnyEncoding).validate_python(read(cells()).encoding.model_dump() | damage)


@pytest.mark.parametrize("kind", [Moons, Blobs])
def test_points_in_the_plane_are_encoded_as_in_training(kind):
    data = kind()
    assert torch.equal(data.encoding.encode(data.drawn["test"][0]).float(), data.split("test").inputs)
    with pytest.raises(UserError, match="draws"):
        data.encoding.encode(1000 * data.drawn["test"][0])


@pytest.mark.parametrize(("target", "score"), [("diagnosis", "accuracy"), ("mass", "rmse")])
def test_a_run_takes_raw_rows_and_needs_its_file_no_more(commands, tmp_path, target, score):
    frame = cells()
    frame.to_csv("cells.csv")
    run = commands.train(f"data=table data.path=cells.csv data.target={target} trainer.max_steps=3 mc.predict=4")
    rows = pd.read_csv(run / "predictions.csv").row
    (tmp_path / "cells.csv").unlink()
    frame.iloc[rows, ::-1].to_csv("new.csv", sep=";", decimal=",", index=False)
    frame.drop(columns=target).to_csv("unlabelled.csv")
    for options in ("", "data=table data.path=new.csv mc.predict=4"):
        scores = commands.metrics(commands.evaluate(run, options))
        assert scores[f"test/{score}"] == pytest.approx(commands.metrics(run)[f"test/{score}"])
    assert len(pd.read_csv(commands.evaluate(run, "data=table data.path=unlabelled.csv") / "predictions.csv")) == 60
    assert len(load_run(run).predict(frame).mean) == 60


@pytest.mark.slow
def test_the_defaults_learn_a_curved_function_and_its_noise(commands):
    inputs, targets = datasets.make_friedman1(2_000, noise=1, random_state=0)
    pd.DataFrame(inputs).assign(y=targets).to_csv("friedman.csv")
    metrics = commands.metrics(commands.train("data=table data.path=friedman.csv data.target=y"))
    assert metrics["test/rmse"] <= 1.25
    assert 0.92 <= metrics["test/coverage"] <= 0.98
