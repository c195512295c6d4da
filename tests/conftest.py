import json
import os

if "PYTEST_XDIST_WORKER" in os.environ:  # a thread that spins while it waits would take another worker's core
    os.environ.update(OMP_WAIT_POLICY="passive", OPENBLAS_THREAD_TIMEOUT="4")

import signal
import sys
from itertools import count
from pathlib import Path

import pytest
import shortcuts
from hypothesis import settings

from spinbayes import cli

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

REAL_DATA = os.environ.get("SPINBAYES_DATA")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["SPINBAYES_DATA"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def real():
    """A path under the real data's root, or a skip."""

    def find(name):
        if not REAL_DATA or not Path(REAL_DATA, name).exists():
            pytest.skip(f"needs {name} under $SPINBAYES_DATA")
        return Path(REAL_DATA, name)

    return find


@pytest.fixture(autouse=True)
def off_the_cluster(monkeypatch):
    """The tests may themselves run in a job, or in a background shell that ignores Ctrl-C."""
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    signal.signal(signal.SIGINT, signal.default_int_handler)


class Commands:
    """Runs the two commands in this process, each into a new folder. Options are given as one string."""

    def __init__(self, tmp_path, monkeypatch):
        self.tmp_path, self.monkeypatch, self.numbers = tmp_path, monkeypatch, count()

    def _run(self, command, options):
        folder = self.tmp_path / f"run{next(self.numbers)}"
        place = [] if "resume=" in options or "run_dir=" in options else [f"run_dir={folder}"]
        self.monkeypatch.setattr(sys, "argv", ["command", *options.split(), *place])
        command()
        return folder

    def train(self, options=""):
        return self._run(cli.train, options)

    def evaluate(self, run, options=""):
        return self._run(cli.evaluate, f"run={run} {options}")

    def refusal(self, options, command=cli.train):
        """The message of a command that must fail."""
        with pytest.raises(SystemExit) as stop:
            self._run(command, options)
        assert stop.value.code not in (0, None)
        return str(stop.value.code)

    @staticmethod
    def metrics(folder):
        return json.loads((folder / "metrics.json").read_text())


@pytest.fixture
def drawing_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Commands(tmp_path, monkeypatch)


@pytest.fixture
def commands(drawing_commands, monkeypatch):
    """No figure is rendered, and none is built twice from the same values."""
    for owner, name, replacement in shortcuts.REPLACEMENTS:
        monkeypatch.setattr(owner, name, replacement)
    return drawing_commands
