"""The user's own images, in a sub-folder for each class."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor

from spinbayes.data.base import Data, Split
from spinbayes.data.encoding import Encoding, Pixels
from spinbayes.data.pixels import Shift, Warp, augmented, read_image, resized, with_channels
from spinbayes.data.splitting import MAX_CLASSES, Share, describe_classes, describe_split, split_rows
from spinbayes.errors import UserError
from spinbayes.limits import require_memory
from spinbayes.reading.images import IMAGE_FORMATS
from spinbayes.reading.words import listed
from spinbayes.validation import checked

Side = Annotated[int, Field(ge=4, le=1024)]

LARGEST_KEPT = 64  # pixels a side; larger images, and those of mixed sizes, become DEFAULT_SIDE
DEFAULT_SIDE = 32
_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


def _find_images(folder: Path) -> tuple[list[Path], list[Path]]:
    """The images and the other files, relative to `folder` and sorted. Hidden files are neither."""
    if not folder.is_dir():
        raise UserError(f"data.path={folder} is not a folder")

    def refuse(error: OSError) -> None:
        raise UserError(f"{error.filename} cannot be read: {error.strerror}")

    files, seen = [], set()
    for parent, folders, names in folder.walk(on_error=refuse, follow_symlinks=True):
        if parent.resolve() in seen:
            raise UserError(f"{parent} is a second way into {parent.resolve()}. Remove the link.")
        seen.add(parent.resolve())
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        files += [(parent / name).relative_to(folder) for name in names if not name.startswith(".")]
    files.sort(key=lambda file: file.parts)
    images = [file for file in files if file.suffix.lower() in IMAGE_FORMATS]
    others = [file for file in files if file.suffix.lower() not in IMAGE_FORMATS]
    if not images:
        raise UserError(
            f"{folder} holds no images ({', '.join(IMAGE_FORMATS)}). It has {listed(others, 3) or 'no files'}."
        )
    return images, others


class ImageFolder(Data):
    """With `evaluating`, every image is a test image, the run's `encoding` is applied, and classes are optional."""

    task = "classes"
    keeps_held_out = True
    encoding: Pixels
    notes: list[str]

    @checked
    def __init__(
        self,
        path: Annotated[str, Field(coerce_numbers_to_str=True)],
        size: Side | tuple[Side, Side] | None = None,
        max_shift: Shift = 0,
        warp: Warp = 0.0,
        test_share: Share = 0.2,
        val_share: Share = 0.1,
        batch_size: PositiveInt = 64,
        seed: NonNegativeInt = 0,
        evaluating: bool = False,
        encoding: Encoding | None = None,
    ) -> None:
        super().__init__(batch_size, seed)
        self.folder, self.max_shift, self.warp = Path(path).expanduser(), max_shift, warp
        self.files, others = _find_images(self.folder)
        self.notes = [f"Passed over as not images: {listed(others)}."] if others else []
        if evaluating:
            if not isinstance(encoding, Pixels):
                raise UserError("the run was not trained on images, so it cannot be evaluated on data=images")
            self._apply(encoding)
        else:
            self._learn((size, size) if isinstance(size, int) else size, (test_share, val_share))
        self.n_classes = len(self.encoding.classes)
        self.row_names = [file.as_posix() for file in self.files]

    def _learn(self, size: tuple[int, ...] | None, shares: tuple[float, float]) -> None:
        classes = tuple(dict.fromkeys(self._class_of_each()))
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise UserError(
                f"{self.folder} needs from 2 to {MAX_CLASSES:,} sub-folders of images, one for each class, and has "
                f"{listed(classes) or 'none'}"
            )
        if {name.lower() for name in classes} <= _SPLITS:
            raise UserError(
                f"the sub-folders of {self.folder} are splits ({listed(classes)}), and should be classes. Name the "
                "one to train on in data.path, and give the other to evaluate.py."
            )
        self.labels: np.ndarray | None = (labels := self._labels(classes))
        self.rows = split_rows(labels, *shares, self.seed)
        train = self.rows["train"]
        size = size or self._size_for([self.files[row] for row in train])
        images = self._read(size)
        channels = max(len(images[row]) for row in train)
        pixels = torch.stack([with_channels(image, channels) for image in images])
        self.encoding = Pixels.fit(pixels[train], classes)
        self.inputs = self.encoding.scaled(pixels)
        self.notes.append(f"Read {len(images):,} images from {self.folder}: {describe_split(self.rows)}.")
        self.notes.append(f"They have {describe_classes(classes, labels)}")
        self.notes.append(f"They are used {'in colour' if channels > 1 else 'in grey'} at {size[0]} × {size[1]}.")
        if repeats := len(images) - len({hash(image.numpy().tobytes()) for image in pixels}):
            self.notes.append(f"{repeats:,} images repeat earlier ones, which can make the test scores too good.")

    def _apply(self, encoding: Pixels) -> None:
        is_flat = all(len(file.parts) == 1 for file in self.files)
        self.encoding, self.labels = encoding, None if is_flat else self._labels(encoding.classes)
        channels, *size = encoding.shape
        self.inputs = encoding.scaled(torch.stack([with_channels(own, channels) for own in self._read(tuple(size))]))
        self.rows = {"test": np.arange(len(self.files))}
        unscored = " They are in no class's sub-folder, so they are predicted and not scored." * is_flat
        self.notes.append(f"Read {len(self.files):,} images from {self.folder}.{unscored}")

    def _class_of_each(self) -> list[str]:
        if loose := [file for file in self.files if len(file.parts) == 1]:
            raise UserError(f"each image in {self.folder} must be in its class's sub-folder, unlike {listed(loose, 3)}")
        return [file.parts[0] for file in self.files]

    def _labels(self, classes: tuple[str, ...]) -> np.ndarray:
        names, labels = self._class_of_each(), {name: label for label, name in enumerate(classes)}
        if unknown := sorted(set(names) - labels.keys()):
            raise UserError(f"{self.folder} has the sub-folder {unknown[0]}, and the classes are {listed(classes)}")
        return np.array([labels[name] for name in names], np.int64)

    def _size_for(self, files: list[Path]) -> tuple[int, ...]:
        """That of most training images, if it is small."""
        sample = files[:: 1 + len(files) // 20]
        size, count = Counter(tuple(read_image(self.folder / file).shape[1:]) for file in sample).most_common(1)[0]
        keep = count > len(sample) / 2 and min(size) >= 4 and max(size) <= LARGEST_KEPT
        return size if keep else (DEFAULT_SIDE, DEFAULT_SIDE)

    def _read(self, size: tuple[int, ...]) -> list[Tensor]:
        """Each [1 or 3, *size]."""
        what = f"{len(self.files):,} images of {size[0]} × {size[1]}"
        require_memory(50 * len(self.files) * size[0] * size[1], what, "Lower data.size, or use fewer images.")
        images, n_resized = [], 0
        for file in self.files:
            image = read_image(self.folder / file)
            n_resized += image.shape[1:] != size
            images.append(resized(image, size))
        if n_resized:
            self.notes.append(f"{n_resized:,} images were resized to {size[0]} × {size[1]} (data.size).")
        return images

    def resolved_options(self) -> dict[str, Any]:
        return {"size": list(self.encoding.shape[1:])}

    def load(self, name: str) -> Split:
        rows = self.rows[name]
        labels = None if self.labels is None else torch.from_numpy(self.labels[rows])
        return Split(self.inputs[rows], labels, rows=torch.from_numpy(rows))

    def augment(self, inputs: Tensor, generator: np.random.Generator) -> Tensor:
        return augmented(inputs, self.warp, self.max_shift, generator)
