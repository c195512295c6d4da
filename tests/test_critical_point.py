from functools import cache

import numpy as np
import pandas as pd
import pytest
from helpers import TINY_PHASES

from spinbayes.physics.lattices import neighbour_table
from spinbayes.physics.wolff import sample_chains

TC = 2.269185


def test_a_small_study_with_another_coupling_and_lopsided_windows(drawing_commands):
    run = drawing_commands.train(
        "experiment=critical_point study.sizes=[8,12,16,24] study.snapshots=15000 study.draws=3 "
        "data.size=12 data.coupling=1.37 "
        "data.ordered_below=2.2 data.disordered_above=3.3 data.n_train=3000 "
        "data.n_val=100 data.n_test=100 data.n_critical=0 trainer.max_steps=150"
    )
    metrics = drawing_commands.metrics(run)
    for name in ("tc", "binder_tc"):
        assert abs(metrics[f"{name}/mean"] - 1.37 * TC) < 3 * metrics[f"{name}/sd"] < 0.2
    parts = [metrics[f"tc/{source}_sd"] for source in ("posterior", "monte_carlo", "extrapolation")]
    assert min(parts) > 0
    assert metrics["tc/high"] - metrics["tc/mean"] == pytest.approx(1.96 * np.linalg.norm(parts), rel=1e-3)
    assert set(pd.read_csv(run / "cumulants.csv")["size"]) == {8, 12, 16, 24}


@cache
def chains_of(size, temperatures, count):
    return sample_chains(neighbour_table("square", size), temperatures, [count] * len(temperatures), [size])


@pytest.fixture
def write_snapshots(tmp_path):
    def write(temperatures, staggered=False, count=3_000):
        for size in (8, 12, 16):
            signs = (-1) ** np.add.outer(np.arange(size), np.arange(size)).ravel() if staggered else 1
            for temperature, spins in zip(temperatures, chains_of(size, tuple(temperatures), count), strict=True):
                np.save(tmp_path / f"L{size}_T{temperature}.npy", spins * signs)
        return "experiment=critical_point data=files data.path=*.npy trainer.max_steps=200 study.draws=3 mc.predict=3"

    return write


@pytest.mark.parametrize(
    ("model", "staggered"), [("data.lattice=square data.coupling=1", False), ("", False), ("", True)]
)
def test_the_users_files_give_tc_even_for_an_antiferromagnet(commands, write_snapshots, model, staggered):
    options = write_snapshots([1.6, 2.1, 2.2, 2.3, 2.4, 2.5, 3.4], staggered)
    metrics = commands.metrics(commands.train(f"{options} data.ordered_below=2 data.disordered_above=3 {model}"))
    assert abs(metrics["tc/mean"] - TC) < 3 * metrics["tc/sd"] < 0.3
    assert "tc/exact" not in metrics
    assert ("binder_tc/mean" in metrics) != staggered


def test_files_that_cannot_give_tc_are_refused(commands, write_snapshots):
    options = write_snapshots([1.2, 1.5, 1.8], count=200) + " data.ordered_below=1.3 data.disordered_above=1.7"
    assert "bracket" in commands.refusal(options.replace("max_steps=200", "max_steps=20"))
    assert "only L = 12" in commands.refusal(options.replace("*.npy", "L12*"))
    assert "net=periodic" in commands.refusal(f"experiment=critical_point net=mlp data.size=8 {TINY_PHASES}")
