"""The run folder: what it holds, and how it is created and opened."""

import json
import platform
import shlex
import zipfile
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import torch
import yaml
from omegaconf import DictConfig, OmegaConf

from spinbayes.data.base import Problem
from spinbayes.errors import UserError
from spinbayes.runs.options import CONF, targets_in
from spinbayes.runs.report import write_report
from spinbayes.runs.results import Results
from spinbayes.storage import atomic_write, refuse_if_used, write_text

FORMAT = 1
LIBRARIES = ("spinbayes", "torch", "pyro-ppl", "lightning", "hydra-core", "numpy", "numba")


def save_tensors(path: Path, content: dict[str, Any]) -> None:
    try:
        with atomic_write(path) as file:
            torch.save(content, file)
    except RuntimeError as error:  # torch hides a full disk behind an error of its own
        raise UserError(f"{path} could not be written: {error.__context__ or error}") from error


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoints" / "last.ckpt"

    @property
    def held_out(self) -> Path:
        """The test rows of the user's own files."""
        return self.path / "held_out.pt"

    def claim(self) -> None:
        """Make the folder this run's own. Of two runs that race for it, one is refused."""
        refuse_if_used(self.path)
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / "figures").mkdir()

    def describe(self, config: DictConfig, problem: Problem, command: list[str]) -> None:
        """Record all that it takes to rebuild the model and to repeat the run."""
        write_text(self.path / "config.yaml", OmegaConf.to_yaml(config))
        record = {
            "format": FORMAT,
            "command": shlex.join(command),
            "seed": config.seed,
            "threads": torch.get_num_threads(),
            "problem": asdict(problem),
            "versions": {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES},
        }
        write_text(self.path / "run.json", json.dumps(record, indent=2) + "\n")

    def publish(self, results: Results, config: DictConfig) -> None:
        results.write(self.path)
        title = ", ".join(f"{group}={config.choices[group]}" for group in ("data", "net", "prior", "method"))
        write_report(self.path, results, title, self.record()["command"], OmegaConf.to_yaml(config))

    @classmethod
    def open(cls, path: str) -> Self:
        folder = cls(Path(str(path)).expanduser())
        if not (folder.path / "run.json").is_file():
            inner = sorted(found.parent for found in folder.path.glob("*/run.json"))
            hint = f" It holds runs, such as {inner[0]}." if inner else ""
            raise UserError(f"{folder.path} is not a run folder: it has no run.json.{hint}")
        if (found := folder.record()["format"]) != FORMAT:
            raise UserError(f"{folder.path} has format {found}, and this release reads {FORMAT}. Upgrade spinbayes.")
        return folder

    def record(self) -> dict[str, Any]:
        return self._read("run.json", {"format", "threads", "problem", "command"})

    def problem(self) -> Problem:
        fields = self.record()["problem"]
        return Problem(**fields | {"input_shape": tuple(fields["input_shape"])})

    def config(self, trusted: list[str]) -> DictConfig:
        """The saved config. It may name only the classes in the package's own configs, and the `trusted` ones."""
        plain = self._read("config.yaml", {"seed", "data", "net", "prior", "method", "mc", "trainer", "choices"})
        shipped = [
            target for file in CONF.glob("*/**/*.yaml") for target in targets_in(yaml.safe_load(file.read_text()))
        ]
        for target in targets_in(plain):
            if target not in [*shipped, *trusted]:
                raise UserError(
                    f"{self.path} would run {target}, which is not part of spinbayes. "
                    f"If you know that code, add trust=[{target}]"
                )
        if "${" in json.dumps(plain, default=str):
            raise UserError(f"{self.path / 'config.yaml'} holds an interpolation, which a saved config never does")
        config = OmegaConf.create(plain)
        OmegaConf.set_struct(config, True)
        return config

    def load(self, path: Path) -> dict[str, Any]:
        """A checkpoint or other torch file of this run. Only tensors and plain values are read."""
        if not path.is_file():
            raise UserError(f"{path} is missing; the run may have stopped before it was written")
        try:
            # torch.load does not look at the archive's checksums.
            with zipfile.ZipFile(path) as archive:
                if archive.testzip():
                    raise zipfile.BadZipFile
            return torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:  # a damaged archive can raise nearly anything
            raise UserError(f"{path} is cut off or damaged, or holds more than tensors and plain values") from error

    def _read(self, name: str, required: set[str]) -> dict[str, Any]:
        text = (self.path / name).read_bytes()
        try:
            content = json.loads(text) if name.endswith(".json") else yaml.safe_load(text)
        except (ValueError, yaml.YAMLError):
            content = None
        if not isinstance(content, dict) or not required <= content.keys():
            raise UserError(f"{self.path / name} is cut off or damaged")
        return content
