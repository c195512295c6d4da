import pickle

import numpy as np
import pytest
import torch
from helpers import TINY_PHASES, Given

from spinbayes.data.images import Images
from spinbayes.data.ising2d import Ising2D
from spinbayes.data.mehta import FILE_NAME, PUBLISHED_TEMPERATURES, Mehta
from spinbayes.errors import UserError


def small(root, **options):
    return Ising2D(
        **{"size": 8, "n_train": 240, "n_val": 240, "n_test": 24, "n_critical": 9, "root": str(root)} | options
    )


def test_the_critical_region_is_never_trained_on_and_splits_are_separate_chains(tmp_path):
    data = small(tmp_path)
    train, val, critical = map(data.split, ["train", "val", "critical"])
    assert set(train.temperatures.tolist()) == {0.25 * k for k in [*range(1, 8), *range(11, 16)]}
    assert critical.temperatures.unique().tolist() == [2.0, 2.25, 2.5]
    assert critical.targets.tolist() == [0] * 6 + [1] * 3
    hot = [{state.numpy().tobytes() for state in split.inputs[split.targets == 1]} for split in (train, val)]
    assert not hot[0] & hot[1]


def test_the_cache_is_reused_repaired_and_keyed_by_every_option(tmp_path):
    first = small(tmp_path).split("train").inputs
    (entry,) = (tmp_path / "ising2d").iterdir()
    written = entry.stat().st_mtime_ns
    assert torch.equal(small(tmp_path).split("train").inputs, first)
    assert entry.stat().st_mtime_ns == written
    entry.write_bytes(entry.read_bytes()[:-100])
    assert torch.equal(small(tmp_path).split("train").inputs, first)
    for change in [
        {"seed": 1},
        {"sweeps": 9},
        {"lattice": "triangular"},
        {"temperatures": [1, 3]},
        {"ordered_below": 1},
    ]:
        assert not torch.equal(small(tmp_path, **change).split("train").inputs, first)


def test_an_epoch_has_every_row_once():
    batches = list(Given(torch.arange(10), torch.arange(10), batch_size=4).train_dataloader())
    assert [len(rows) for rows, _ in batches] == [4, 4, 2]
    assert sorted(torch.cat([rows for rows, _ in batches]).tolist()) == list(range(10))


def test_both_forms_of_mehtas_files_read_the_same(tmp_path, real):
    folder = real("mehta")
    arrays = [pickle.loads((folder / FILE_NAME.format(f"{t:.2f}")).read_bytes()) for t in PUBLISHED_TEMPERATURES]
    (tmp_path / FILE_NAME.format("All")).write_bytes(pickle.dumps(np.concatenate(arrays), protocol=3))
    apart, joined = (Mehta(str(path)).split("test") for path in (folder, tmp_path))
    assert torch.equal(apart.inputs, joined.inputs)
    order = apart.inputs.float().mean(dim=(1, 2, 3)).abs()
    assert order[apart.targets == 0].mean() > 0.9 > 0.2 > order[apart.targets == 1].mean()


def test_the_audit_finds_the_known_faults_of_mehtas_files(commands, real, tmp_path, capsys):
    for file in real("mehta").iterdir():
        (tmp_path / file.name).symlink_to(file)
    labels = np.repeat(np.array(PUBLISHED_TEMPERATURES) <= 2.25, 10_000).astype(np.int64)
    (tmp_path / FILE_NAME.format("All_labels")).write_bytes(pickle.dumps(labels, protocol=3))
    commands.train(f"data=mehta data.path={tmp_path} net=periodic {TINY_PHASES} trainer.max_steps=1")
    shown = capsys.readouterr().out
    for fault in ["at T = 1.25; ", "at T = 2.\n", "0.33 at T = 2.25", "-1.0833 against -1.1064 at T = 2.5", "reversed"]:
        assert fault in shown


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"cos\nmkdir\n(S'sprung'\ntR.", "asks for os.mkdir"),
        (pickle.dumps(np.zeros(99, np.uint8), protocol=3)[:-30], "cut off"),
        (pickle.dumps(np.zeros(99, np.uint8), protocol=3), "32,000,000"),
        (pickle.dumps(np.array([1, None]), protocol=3), "damaged"),
        (b"cnumpy\nndarray\n((I1\ntS'O'\nS'AAAAAAAA'\ntR.", "damaged"),  # bytes to be taken for a pointer
        (None, "has neither"),
    ],
)
def test_bad_mehta_files_are_refused(tmp_path, content, message):
    if content:
        (tmp_path / FILE_NAME.format("All")).write_bytes(content)
    with pytest.raises(UserError, match=message):
        Mehta(str(tmp_path)).split("train")


@pytest.mark.parametrize("name", ["MNIST", "FashionMNIST"])
def test_images_keep_validation_apart(real, name):
    data = Images(name, root=str(real(name).parent))
    assert [len(data.split(split)) for split in ("train", "val", "test")] == [55_000, 5_000, 10_000]
    assert len({*data.rows["train"].tolist(), *data.rows["val"].tolist()}) == 60_000


def test_without_a_network_the_message_says_where_the_images_go(tmp_path, monkeypatch, capsys):
    from urllib.error import URLError

    def offline(*_, **__):
        raise URLError("no route")

    monkeypatch.setattr("torchvision.datasets.mnist.download_and_extract_archive", offline)
    with pytest.raises(UserError, match=f"could not be downloaded.*{tmp_path}/MNIST/raw: train-images"):
        Images(root=str(tmp_path)).split("train")


def test_shifts_move_whole_images_by_at_most_the_limit():
    images = torch.zeros(300, 1, 9, 9)
    images[..., 4, 4] = 1
    moved = Images(max_shift=2).augment(images, np.random.default_rng(0)).nonzero()
    assert len(moved) == 300
    assert {tuple(place) for place in moved[:, 2:].tolist()} == {(i, j) for i in range(2, 7) for j in range(2, 7)}


def test_warping_moves_a_point_by_the_stated_share_of_its_distance_from_the_centre():
    images = torch.zeros(2_000, 1, 41, 41)
    images[..., 19:22, 29:32] = 1
    warped = Images(warp=0.05).augment(images, np.random.default_rng(0))[:, 0]
    for axis, centre in ((2, 20), (1, 30)):
        places = warped.sum(dim=axis) @ torch.arange(41.0) / warped.sum(dim=(1, 2))
        assert places.mean() == pytest.approx(centre, abs=0.1)
        assert places.std() == pytest.approx(0.05 * 10, rel=0.1)
