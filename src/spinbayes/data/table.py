"""The user's own table: a column to predict, from columns of numbers and categories."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt

from spinbayes.data import columns
from spinbayes.data.base import Data, Split
from spinbayes.data.columns import Categorical, Column, Numeric
from spinbayes.data.encoding import Columns, Encoding
from spinbayes.data.splitting import MAX_CLASSES, Share, describe_classes, describe_split, split_rows
from spinbayes.errors import UserError
from spinbayes.reading.cells import STRAY_REMEDY, Cells, read_cells
from spinbayes.reading.layout import Decimal, Dialect, Name, Names, Text
from spinbayes.reading.words import listed, nearest, option
from spinbayes.validation import checked

MOST_INTEGER_CLASSES = 20


class Table(Data):
    """With `evaluating`, every row is a test row, the run's `encoding` is applied, and the target may be absent."""

    keeps_held_out = True
    encoding: Columns
    notes: list[str]

    @checked
    def __init__(
        self,
        path: Text,
        target: Name | None = None,
        task: Literal["classes", "regression"] | None = None,
        ignore: Names = (),
        categorical: Names = (),
        numeric: Names = (),
        missing: Literal["refuse", "fill", "drop"] = "refuse",
        na_values: Names = (),
        decimal: Decimal | None = None,
        charset: str = "utf-8",
        sheet: Text | None = None,
        test_share: Share = 0.2,
        val_share: Share = 0.1,
        batch_size: PositiveInt = 512,
        seed: NonNegativeInt = 0,
        evaluating: bool = False,
        encoding: Encoding | None = None,
    ) -> None:
        super().__init__(batch_size, seed)
        self.ignore, self.categorical, self.numeric, self.na_values = ignore, categorical, numeric, na_values
        file = Path(path).expanduser()
        dialect = Dialect(charset=charset, decimal=decimal, na_values=na_values, sheet=sheet)
        if evaluating:
            if not isinstance(encoding, Columns):
                raise UserError("the run was not trained on a table, so it cannot be evaluated on data=table")
            cells = read_cells(file, encoding.names, replace(dialect, na_values=(*encoding.na_values, *na_values)))
            self.notes = cells.notes
            self._apply(encoding, cells, target, missing)
        else:
            cells = read_cells(file, [target] if target else [], dialect)
            self.notes = cells.notes
            self._learn(cells, self._require_names(cells, target), task, missing, (test_share, val_share))
        self.n_classes = len(self.encoding.classes)
        self.task = "classes" if self.n_classes else "regression"
        if cells.decimal_mark == "comma":
            self.notes.append("Commas in numbers were read as decimal marks.")

    def _learn(self, cells: Cells, target: str, task: str | None, missing: str, shares: tuple[float, float]) -> None:
        names = [name for name in cells.frame if name not in (target, *self.ignore)]
        if empty := [name for name in names if cells.is_missing(name).all()]:
            self.notes.append(f"Left out as empty: {listed(empty)}.")
        names = [name for name in names if name not in empty]
        cells.frame = cells.frame[[*names, target]]
        self._keep_rows(cells, [target], names, missing)
        classes = self._classes(cells, target, task)
        self.targets: np.ndarray | None = (targets := self._targets(cells, target, classes))
        self.rows = split_rows(targets if classes else np.zeros(len(targets)), *shares, self.seed)
        if not classes and not np.ptp(targets[self.rows["train"]]):
            raise UserError(f"{target!r} is the same in every training row, which leaves nothing to predict")

        fitted = self._fit_columns(cells, names)
        if not (width := sum(column.width for column in fitted)):
            raise UserError(f"{cells.source} has no column that varies besides {target!r}, to predict it from")
        self.encoding = Columns(
            shape=(width,),
            classes=classes,
            columns=fitted,
            target=target,
            fills=missing == "fill",
            na_values=self.na_values,
        )
        self.inputs = self.encoding.encode_cells(cells)
        self._describe(cells, targets)

    def _apply(self, encoding: Columns, cells: Cells, target: str | None, missing: str) -> None:
        if target:
            self._require_names(cells, target)
        target = target or encoding.target
        labelled = [target] if target in cells.frame and not cells.is_missing(target).all() else []
        encoding.require_columns(cells)
        if unused := [name for name in cells.frame if name not in (target, *encoding.names)]:
            self.notes.append(f"Not used by the run: {listed(unused)}.")
        if missing == "fill" and not encoding.fills:
            raise UserError("the run was not trained with data.missing=fill. Use data.missing=drop, or train again.")
        self._keep_rows(cells, labelled, [] if encoding.fills and missing != "drop" else encoding.names, missing)
        self.encoding, self.inputs = encoding, encoding.encode(cells)
        self.targets = self._targets(cells, target, encoding.classes) if labelled else None
        self.rows = {"test": np.arange(len(self.inputs))}
        unscored = "" if labelled else f" They have no {target!r}, so they are predicted and not scored."
        self.notes.append(f"Read {len(self.inputs):,} rows from {cells.source}.{unscored}")

    def _require_names(self, cells: Cells, target: str | None) -> str:
        present = list(cells.frame)
        if not target:
            raise UserError(f"name the column to predict with data.target. {cells.source} has {listed(present, 40)}")
        named = {"target": [target], "ignore": self.ignore, "categorical": self.categorical}
        for key, names in (named | {"numeric": self.numeric}).items():
            for name in (name for name in names if name not in present):
                raise UserError(f"data.{key}: {cells.source} has no column {name!r}. {nearest(name, present)}")
        return target

    def _keep_rows(self, cells: Cells, target: list[str], features: list[str], missing: str) -> None:
        """Narrows `cells` to the rows that are used. A missing target is never filled."""
        needed = [*target, *(features if missing != "fill" else [])]
        gaps = cells.frame[needed].to_numpy() == ""  # [row, column]
        incomplete = gaps.any(axis=1)
        if incomplete.any() and missing == "refuse":
            name = needed[gaps[incomplete.argmax()].argmax()]
            raise UserError(
                f"{cells.where(incomplete, name)}: the value is missing. Of {len(gaps):,} rows, {incomplete.sum():,} "
                f"lack {listed(np.array(needed)[gaps.any(axis=0)])}. Set data.missing=drop or data.missing=fill, "
                "or leave columns out with data.ignore."
            )
        if incomplete.all():
            raise UserError(f"every row of {cells.source} lacks one of {listed(np.array(needed)[gaps.any(axis=0)])}")
        if incomplete.any():
            lines = listed(cells.frame.index[incomplete])
            self.notes.append(f"Dropped {incomplete.sum():,} rows with missing values: line {lines}.")
        self.positions = np.flatnonzero(~incomplete)
        cells.frame = cells.frame[~incomplete]

    def _classes(self, cells: Cells, target: str, task: str | None) -> tuple[str, ...]:
        """Their names, of which regression has none."""
        words, numbers = cells.words(target), cells.numbers(target)
        task = task or ("classes" if target in self.categorical else None)
        if task is None and columns.is_mostly(numbers, cells.is_missing(target)):
            cells.only_numbers(target, f"{STRAY_REMEDY} If these are classes, set data.task=classes.")
            few = not (numbers % 1).any() and len(set(numbers)) <= MOST_INTEGER_CLASSES
            task, other = ("classes", "regression") if few else ("regression", "classes")
            kind = "integers" if few else "numbers"
            self.notes.append(
                f"Chose data.task={task}, since {target!r} has {len(set(numbers)):,} distinct {kind}. "
                f"data.task={other} overrides that."
            )
        elif task is None:
            if doubt := columns.doubt_about_categories(words):
                raise UserError(f"{target!r} has {doubt}. Mend it, or set data.task=classes if each is a class.")
            self.notes.append(f"Chose data.task=classes, since {target!r} is text.")
        if task == "regression":
            return ()
        order = np.argsort(numbers if np.isfinite(numbers).all() else words, kind="stable")
        classes = tuple(dict.fromkeys(words[order]))
        if not 2 <= len(classes) <= min(MAX_CLASSES, len(words) / 2):
            raise UserError(
                f"{target!r} has {len(classes):,} different values in {len(words):,} rows ({listed(classes, 3)}). "
                f"Classes must be from 2 to {MAX_CLASSES:,}, with several rows each; data.task=regression fits numbers."
            )
        return classes

    def _targets(self, cells: Cells, target: str, classes: tuple[str, ...]) -> np.ndarray:
        if classes:
            return columns.positions(cells, target, classes).astype(np.int64)
        return cells.only_numbers(target, STRAY_REMEDY)

    def _fit_columns(self, cells: Cells, names: list[str]) -> tuple[Column, ...]:
        train, doubts = self.rows["train"], {}
        fitted: list[Column] = []
        for name in names:
            if name not in self.categorical:
                numbers = cells.numbers(name)
                if name in self.numeric or columns.is_mostly(numbers, cells.is_missing(name)):
                    if np.isnan(numbers).any():
                        remedy = f" For categories, set {option('categorical', [*self.categorical, name])}."
                        few = cells.frame[name].nunique() <= columns.FEW_CATEGORIES
                        cells.only_numbers(name, STRAY_REMEDY + remedy * few)
                    if name not in self.numeric and columns.looks_like_identifiers(name, numbers, self.positions):
                        doubts[name] = "numbers that only identify the rows, it seems", "numeric"
                    fitted.append(Numeric.fit(name, numbers[train]))
                    continue
                if doubt := columns.doubt_about_categories(cells.words(name)):
                    doubts[name] = doubt, "categorical"
            fitted.append(Categorical.fit(name, cells.words(name), train))
        for name, (doubt, key) in doubts.items():
            others = f" Also in doubt: {listed(list(doubts)[1:])}." * (len(doubts) > 1)
            raise UserError(
                f"{cells.source}: column {name!r} has {doubt}.{others} Set {option('ignore', [*self.ignore, *doubts])}"
                f", or use it as it is with {option(key, [*getattr(self, key), name])}."
            )
        return tuple(fitted)

    def _describe(self, cells: Cells, targets: np.ndarray) -> None:
        encoding, notes = self.encoding, self.notes
        notes.append(f"Read {len(targets):,} rows from {cells.source}: {describe_split(self.rows)}.")
        if encoding.classes:
            notes.append(f"{encoding.target!r} has {describe_classes(encoding.classes, targets)}")
        used = [column for column in encoding.columns if column.width]
        categorical = [column for column in used if isinstance(column, Categorical)]
        lists = {
            "Standardised": [column.name for column in used if isinstance(column, Numeric)],
            "One-hot": [f"{column.name} ({column.width})" for column in categorical],
            "Ignored": list(self.ignore),
            "Left out as constant in training": [column.name for column in encoding.columns if not column.width],
            "Only in held-out rows": [f"{own.name}={word}" for own in categorical for word in own.untrained],
            "Missing values filled": [f"{own.name} ({n:,})" for own in used if (n := cells.is_missing(own.name).sum())],
        }
        notes += [f"{title}: {listed(items)}." for title, items in lists.items() if items]
        if (repeats := cells.frame.duplicated().sum()) > len(targets) / 100:
            notes.append(f"{repeats:,} rows repeat earlier ones. If they are copies, the test scores are too good.")

    def resolved_options(self) -> dict[str, Any]:
        return {"task": self.task}

    def load(self, name: str) -> Split:
        rows = self.rows[name]
        targets = None if self.targets is None else torch.from_numpy(self.targets[rows])
        return Split(self.inputs[rows], targets, rows=torch.from_numpy(self.positions[rows]))
