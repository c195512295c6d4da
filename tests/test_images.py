"""`data=images`, and the encoding of pixels."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydantic import TypeAdapter, ValidationError
from sklearn.datasets import load_digits

from spinbayes.api import load_run
from spinbayes.data.encoding import AnyEncoding, Pixels
from spinbayes.data.image_folder import ImageFolder
from spinbayes.data.images import Images
from spinbayes.data.pixels import read_image
from spinbayes.errors import UserError

MNIST = Images().encoding


def pictures(n, shape, seed=0):
    """Bright specks on black."""
    generator = np.random.default_rng(seed)
    return generator.integers(256, size=(n, *shape), dtype=np.uint8) * (generator.random((n, *shape)) < 0.3)


@pytest.fixture
def folder(tmp_path):
    for label, name in enumerate(["cat", "dog"]):
        (tmp_path / "pets" / name).mkdir(parents=True)
        for number, pixels in enumerate(pictures(15, (10, 12), label)):
            Image.fromarray(pixels).save(tmp_path / "pets" / name / f"{number:02}.png")
    return tmp_path / "pets"


def test_a_folder_gives_its_classes_scaled_by_the_training_images_alone(folder):
    data = ImageFolder(str(folder))
    assert (data.encoding.classes, data.encoding.shape) == (("cat", "dog"), (1, 10, 12))
    train, test = data.split("train"), data.split("test")
    assert train.inputs.square().mean() == pytest.approx(1)
    assert test.targets.tolist() == (test.rows // 15).tolist() == [0, 0, 0, 1, 1, 1]
    assert torch.equal(data.encoding.encode([folder / data.row_names[row] for row in test.rows]), test.inputs)
    for row in test.rows:
        Image.new("RGB", (50, 40), "red").save(folder / data.row_names[row])
    assert ImageFolder(str(folder)).split("train").digest() == train.digest()


def test_every_way_to_save_a_picture_gives_its_pixels(tmp_path):
    (pixels,) = pictures(1, (10, 12))
    grey, turned = Image.fromarray(pixels), Image.Exif()
    turned[0x0112] = 6  # to be shown a quarter turn clockwise
    ink = np.dstack([np.zeros((10, 12, 3), np.uint8), 255 - pixels])  # black, and transparent where it is bright
    ways = {
        "rgb.bmp": (grey.convert("RGB"), {}),
        "opaque.png": (grey.convert("RGBA"), {}),
        "ink.png": (Image.fromarray(ink), {}),
        "palette.gif": (grey.convert("P"), {}),
        "cmyk.tif": (grey.convert("CMYK"), {}),
        "deep.png": (Image.fromarray(pixels.astype(np.uint16) * 257), {}),
        "deep.tif": (Image.fromarray(pixels.astype(np.uint16) * 257), {}),
        "turned.png": (grey.transpose(Image.Transpose.ROTATE_90), {"exif": turned}),
    }
    for name, (image, options) in ways.items():
        image.save(tmp_path / name, **options)
        assert read_image(tmp_path / name).tolist() == [pixels.tolist()], name


def test_mixed_sizes_colours_and_stray_files_are_read_and_named(folder):
    for number, pixels in enumerate(pictures(20, (70, 90, 3))):
        Image.fromarray(pixels).save(folder / "dog" / f"large{number}.JPG")
    (folder / ".ipynb_checkpoints").mkdir()
    for name in ("README.txt", "cat/Thumbs.db", "cat/._00.png", ".ipynb_checkpoints/00.png"):
        (folder / name).write_text("not an image")
    data = ImageFolder(str(folder), size=16)
    assert data.inputs.shape == (50, 3, 16, 16)
    assert data.notes[:2] == [
        "Passed over as not images: README.txt, cat/Thumbs.db.",
        "50 images were resized to 16 × 16 (data.size).",
    ]


def two_frames(path):
    Image.new("L", (8, 8)).save(path, save_all=True, append_images=[Image.new("L", (8, 8), 9)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda at: (at / "cat/03.png").write_bytes((at / "cat/03.png").read_bytes()[:60]), "03.png cannot be read"),
        (lambda at: two_frames(at / "cat/stack.tif"), "stack.tif .* several frames"),
        (lambda at: Image.new("F", (8, 8)).save(at / "cat/real.tif"), "real.tif .* 8 or 16 bits"),
        (lambda at: shutil.copy(at / "cat/03.png", at), "sub-folder, unlike 03.png"),
        (lambda at: shutil.rmtree(at / "dog"), "one for each class, and has cat"),
        (lambda at: [(at / "cat").rename(at / "train"), (at / "dog").rename(at / "test")], "are splits"),
        (lambda at: (at / "cat/loop").symlink_to(at), "Remove the link"),
        (shutil.rmtree, "is not a folder"),
    ],
)
def test_faults_are_refused(folder, change, message):
    change(folder)
    with pytest.raises(UserError, match=message):
        ImageFolder(str(folder))


def test_a_size_past_the_memory_is_refused(folder, monkeypatch):
    monkeypatch.setattr("spinbayes.limits.usable_memory", lambda: 2**30)
    with pytest.raises(UserError, match=r"Lower data\.size"):
        ImageFolder(str(folder), size=1024)


def test_evaluating_keeps_the_labels_of_the_run_and_needs_no_classes(folder):
    trained = ImageFolder(str(folder))
    flat = ImageFolder(str(folder / "dog"), evaluating=True, encoding=trained.encoding).split("test")
    assert torch.equal(flat.inputs, trained.inputs[15:])
    assert flat.targets is None
    shutil.rmtree(folder / "cat")
    assert ImageFolder(str(folder), evaluating=True, encoding=trained.encoding).split("test").targets.all()
    (folder / "dog").rename(folder / "fox")
    with pytest.raises(UserError, match="fox, and the classes are cat, dog"):
        ImageFolder(str(folder), evaluating=True, encoding=trained.encoding)


@given(
    channels=st.sampled_from([1, 3]),
    n=st.integers(1, 4),
    layout=st.sampled_from(["first", "last", "least", "flat", "pillow"]),
    values=st.sampled_from([np.uint8, np.int64, np.float64, "fractions", "deep"]),
)
def test_every_container_of_pixels_is_encoded_alike(channels, n, layout, values):
    raw = pictures(n, (channels, 6, 7))
    fitted = Pixels.fit(torch.tensor(raw).float(), ())
    encoding = TypeAdapter(AnyEncoding).validate_json(fitted.model_dump_json())
    array = raw / 255 if values == "fractions" else raw * np.uint16(257) if values == "deep" else raw.astype(values)
    laid_out = {
        "first": torch.tensor(array),
        "last": np.moveaxis(array, 1, -1),
        "least": array.squeeze(),
        "flat": array.reshape(n, -1),
        "pillow": [Image.fromarray(np.moveaxis(own, 0, -1).squeeze()) for own in raw],
    }
    encoded = encoding.encode(laid_out[layout])
    torch.testing.assert_close(encoded, torch.tensor(raw) * encoding.scale)
    encoding.check(encoded)


def test_images_on_another_scale_are_refused():
    raw = torch.tensor(pictures(4, (1, 28, 28)))
    for wrong in (raw, raw.float(), raw / 255, (raw > 0).float(), raw / 127.5 - 1, (raw / 255 - 0.1307) / 0.3081):
        with pytest.raises(UserError, match="Use predict"):
            MNIST.check(wrong)
    noise = torch.randn(raw.shape, generator=torch.Generator().manual_seed(0))
    for right in (raw / 85, raw // 4 / 85, raw / 85 + noise / 2, 0 * noise):
        MNIST.check(right)
    for wrong in (raw / 85, raw / 127.5 - 1, raw * 4.0):
        with pytest.raises(UserError, match="from 0 to 255 or from 0 to 1"):
            MNIST.encode(wrong)
    with pytest.raises(UserError, match=r"shape \(n, 1, 28, 28\)"):
        MNIST.encode(raw[..., :20])


@pytest.mark.parametrize("damage", [{"shape": [28, 28]}, {"offset": [0, 0, 0]}, {"scale": 0}])
def test_a_damaged_encoding_is_refused(damage):
    with pytest.raises(ValidationError):
        TypeAdapter(AnyEncoding).validate_python(MNIST.model_dump() | damage)


def test_a_run_takes_raw_images_and_needs_its_folder_no_more(commands, folder):
    run = commands.train("data=images data.path=pets trainer.max_steps=2 mc.predict=2")
    dogs = pd.read_csv(commands.evaluate(run, "data=images data.path=pets/dog") / "predictions.csv")
    assert dogs["file"].tolist() == sorted(file.name for file in (folder / "dog").glob("*.*")) and len(dogs) == 15
    predictive = load_run(run).predict(folder / "cat/00.png", 2)
    assert (predictive.classes, predictive.mean.shape) == (("cat", "dog"), (1, 2))
    shutil.rmtree(folder)
    assert commands.metrics(commands.evaluate(run))["test/nll"] == pytest.approx(commands.metrics(run)["test/nll"])


@pytest.mark.slow
def test_the_defaults_learn_from_a_few_hundred_images(commands, tmp_path):
    digits = load_digits()
    for number, (pixels, label) in enumerate(zip(digits.images[:600], digits.target, strict=False)):
        (folder := tmp_path / "digits" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 - 15 * pixels).astype(np.uint8)).save(folder / f"{number}.png")
    run = commands.train("data=images data.path=digits trainer.max_steps=400")
    assert commands.metrics(run)["test/accuracy"] > 0.9
