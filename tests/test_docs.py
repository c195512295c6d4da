"""The README's commands and the examples."""

import re
import runpy

import numpy as np
import pytest
from helpers import ROOT, TINY_PHASES

SHRINK = {
    "data=ising1d": "data.size=6",
    "data=files": "",
    "data=mnist": "data.n_train=32 data.n_val=8 data.n_test=8 trainer.max_steps=2",
    "critical_point": f"data.size=12 {TINY_PHASES} trainer.max_steps=150 "
    "study.sizes=[8,10,12] study.snapshots=9000 study.draws=2",
    "": f"data.size=8 {TINY_PHASES} trainer.max_steps=2",
}


@pytest.mark.parametrize(
    "line", re.findall(r"^python ((?:train|evaluate)\.py[^#\n]*)", (ROOT / "README.md").read_text(), re.M)
)
def test_readme_commands_run_when_shrunk(commands, real, line):
    name, _, options = line.partition(" ")
    np.save("spins.npy", np.random.default_rng(0).integers(2, size=(50, 5)))
    np.savetxt("energies.txt", np.arange(50.0) ** 0.5)
    if "mnist" in options:
        options += f" data.root={real('MNIST').parent}"
    if name == "evaluate.py":
        folder = commands.evaluate(commands.train(SHRINK[""]), options.replace("run=DIR", ""))
    else:
        folder = commands.train(f"{options} {next(small for word, small in SHRINK.items() if word in options)}")
    assert (folder / "report.html").exists()


def test_own_module_example(capsys):
    predictive = runpy.run_path(str(ROOT / "examples/own_module.py"))["predictive"]
    centre, edge, far = predictive.mean[:, 1]
    assert centre < 0.05 < edge < 0.95 < far
    assert predictive.epistemic.argmax() == 1


def test_life_example_and_its_limits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    life = runpy.run_path(ROOT / "examples/life.py", run_name="__main__")
    assert (tmp_path / "life.png").exists()
    odds, rates = life["odds"], life["LOG_RATES"]
    assert odds(1e9, 1e-9, 0.2) == pytest.approx(1 / (1e-9 * 0.2))
    assert odds(1e9, 1e-9, 0.2, deadline=3) == pytest.approx(3 / 0.2)
    assert odds(50, 0.01, 0.7, deadline=0.7) == pytest.approx(1)
    means = [np.trapezoid(rates * life["posterior"](prior, 1.0), rates) for prior in life["PRIORS"].values()]
    assert means[0] - means[2] > 9
    assert life["posterior"](np.ones_like)[-1] < 1e-3
