"""Files as other programs write them, made without the package's help."""

import bz2
import csv
import gzip
import io
import zipfile

import h5py
import numpy as np
import pandas as pd
import torch
from PIL import Image
from scipy import io as scipy_io


def hdf5(path, arrays, header=None):
    """With a `header`, as MATLAB and Julia do: behind a block of their own, and with the axes reversed."""
    with h5py.File(path, "w", userblock_size=512 if header else 0) as file:
        for name, array in arrays.items():
            file[name] = np.asarray(array).T if header else array
    if header:
        with path.open("r+b") as file:
            file.write(header)


ARRAY_WRITERS = {
    "s.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "s.h5": hdf5,
    "s.dat": hdf5,
    "v5.mat": lambda path, arrays: scipy_io.savemat(path, arrays, do_compression=True),
    "v73.mat": lambda path, arrays: hdf5(path, arrays, b"MATLAB 7.3 MAT-file"),
    "s.jld2": lambda path, arrays: hdf5(path, arrays, b"HDF5-based Julia Data Format"),
    "s.pt": lambda path, arrays: torch.save({key: torch.tensor(own.copy()) for key, own in arrays.items()}, path),
}


def text_of(rows, separator=",", end="\n", quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting).writerows(rows)
    return text.getvalue()


def packed(path, content):
    """Compressed as the path's suffix says."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("data/rows.csv", content)
            archive.writestr("__MACOSX/data/._rows.csv", b"\0\5")
    else:
        path.write_bytes({".gz": gzip.compress, ".bz2": bz2.compress}.get(path.suffix, bytes)(content))
    return path


def workbook(path, **sheets):
    with pd.ExcelWriter(path) as writer:
        for name, rows in sheets.items():
            pd.DataFrame([dict(enumerate(row)) for row in rows]).to_excel(
                writer, sheet_name=name, header=False, index=False
            )
    return path


def pictures(folder, spins, mode="L"):
    folder.mkdir(parents=True)
    for number, state in enumerate(spins):
        Image.fromarray(np.uint8(255) * (state > 0)).convert(mode).save(folder / f"state{number}.png")
    return folder
