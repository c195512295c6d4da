"""MNIST and Fashion-MNIST, through torchvision."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from filelock import FileLock
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor

from spinbayes.data.base import Data, Split, data_root
from spinbayes.data.encoding import Pixels
from spinbayes.data.pixels import Shift, Warp, augmented
from spinbayes.errors import UserError
from spinbayes.validation import checked

# Gives MNIST a mean square near 1, as the fan-in prior assumes, and keeps the background at the padding's 0.
PIXEL_SCALE = 1 / 85
FILES = [f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
CLASSES = {
    "MNIST": tuple("0123456789"),
    "FashionMNIST": ("T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot"),
}


def _is_unpacked(folder: Path) -> bool:
    return all((folder / "raw" / name).is_file() for name in FILES) and not (folder / ".unpacking").exists()


@contextmanager
def _unpacking(folder: Path) -> Iterator[None]:
    """torchvision takes a half-written file for a whole one, so jobs wait for each other and clear up after a kill."""
    if _is_unpacked(folder):
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        marker = folder / ".unpacking"
        for file in (folder / "raw" / name for name in FILES if marker.exists()):
            if file.with_name(f"{file.name}.gz").exists():
                file.unlink(missing_ok=True)
        if not _is_unpacked(folder):
            marker.touch()
        yield
        marker.unlink(missing_ok=True)


class Images(Data):
    """Validation images come out of the published training set; the test set is the published one."""

    task = "classes"
    n_classes = 10
    encoding: Pixels

    @checked
    def __init__(
        self,
        name: Literal["MNIST", "FashionMNIST"] = "MNIST",
        n_train: PositiveInt = 55_000,
        n_val: PositiveInt = 5_000,
        n_test: Annotated[int, Field(gt=0, le=10_000)] = 10_000,
        max_shift: Shift = 0,
        batch_size: PositiveInt = 128,
        seed: NonNegativeInt = 0,
        root: str | None = None,
        warp: Warp = 0.0,
    ) -> None:
        super().__init__(batch_size, seed)
        if n_train + n_val > 60_000:
            raise UserError(f"data.n_train + data.n_val is {n_train + n_val:,}, and {name} has 60,000 images for both")
        self.source, self.max_shift, self.warp, self.root = name, max_shift, warp, data_root(root)
        self.encoding = Pixels(shape=(1, 28, 28), classes=CLASSES[name], scale=PIXEL_SCALE)
        order = torch.from_numpy(np.random.default_rng(seed).permutation(60_000))
        self.rows = {"train": order[:n_train], "val": order[-n_val:], "test": torch.arange(n_test)}

    @classmethod
    def only_reads(cls, root: Path, options: dict[str, Any]) -> bool:
        return _is_unpacked(root / options["name"])

    def load(self, name: str) -> Split:
        import torchvision  # takes seconds to import, and only these data sets need it

        source = getattr(torchvision.datasets, self.source)
        try:
            with _unpacking(self.root / self.source):
                images = source(self.root, train=name != "test", download=True)
        except (RuntimeError, OSError, ValueError, EOFError, AssertionError, TypeError) as error:
            files = ", ".join(file for file, _ in source.resources)
            cause = "could not be downloaded" if "downloading" in str(error) else "is cut off or damaged"
            raise UserError(
                f"{self.source} {cause}. Put these files, and no others, in {self.root / self.source / 'raw'}: {files}"
            ) from error
        rows = self.rows[name]
        return Split(self.encoding.scaled(images.data[rows].unsqueeze(1)), images.targets[rows])

    def augment(self, inputs: Tensor, generator: np.random.Generator) -> Tensor:
        return augmented(inputs, self.warp, self.max_shift, generator)
