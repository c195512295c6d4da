"""Two classes of points in the plane, from scikit-learn's generators."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from spinbayes.data.base import Data, Split
from spinbayes.data.encoding import Numbers, Standardised
from spinbayes.errors import UserError
from spinbayes.validation import checked

Count = Annotated[int, Field(ge=2, le=10_000_000)]

CLASSES = ("0", "1")


class Moons(Data):
    """Two interleaved half circles, standardised by the training points."""

    task = "classes"
    n_classes = 2
    encoding: Standardised

    @checked
    def __init__(
        self,
        n_train: Count = 500,
        n_val: Count = 500,
        n_test: Count = 500,
        noise: NonNegativeFloat = 0.2,
        batch_size: PositiveInt = 500,
        seed: NonNegativeInt = 0,
    ) -> None:
        from sklearn.datasets import make_moons  # slow to import

        super().__init__(batch_size, seed)
        generator = np.random.RandomState(seed)
        sizes = {"train": n_train, "val": n_val, "test": n_test}
        self.drawn = {name: make_moons(size, noise=noise, random_state=generator) for name, size in sizes.items()}
        train = self.drawn["train"][0]
        self.encoding = Standardised(shape=(2,), classes=CLASSES, mean=train.mean(axis=0), sd=train.std(axis=0))

    def load(self, name: str) -> Split:
        points, labels = self.drawn[name]
        return Split(self.encoding.scaled(points), torch.from_numpy(labels).long())


class Blobs(Data):
    """Two normal clouds of `n_points` in all, halved. Training takes the first `n_train` of its half.

    The points are always the same, so that the posterior can be compared with known values.
    """

    task = "classes"
    n_classes = 2

    @checked
    def __init__(
        self, n_points: Count = 20, n_train: PositiveInt = 10, batch_size: PositiveInt = 500, seed: NonNegativeInt = 0
    ) -> None:
        from sklearn.datasets import make_blobs  # slow to import
        from sklearn.model_selection import train_test_split

        super().__init__(batch_size, seed)
        if n_train > n_points // 2:
            raise UserError(f"data.n_train={n_train} needs data.n_points of at least {2 * n_train}")
        drawn, other = (make_blobs(n_points, centers=[(-1, 1), (1, -1)], random_state=state) for state in (2019, 0))
        train, test, train_labels, test_labels = train_test_split(*drawn, test_size=0.5, random_state=10)
        self.drawn = {"train": (train[:n_train], train_labels[:n_train]), "val": other, "test": (test, test_labels)}
        self.encoding = Numbers(shape=(2,), classes=CLASSES, rms=np.sqrt(np.mean(train[:n_train] ** 2)))

    def load(self, name: str) -> Split:
        points, labels = self.drawn[name]
        return Split(torch.from_numpy(points).float(), torch.from_numpy(labels).long())
