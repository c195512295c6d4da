"""The run folder: what it holds, and how it is created and opened."""

import json
import platform
import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError, field_validator

from spinbayes.data.base import Problem
from spinbayes.data.encoding import AnyEncoding
from spinbayes.errors import UserError
from spinbayes.storage import exists, remove_partial_files, write_text
from spinbayes.store import format1, format2, format3
from spinbayes.store.claims import refuse_if_used, sole_writer
from spinbayes.store.names import Node, to_classes
from spinbayes.store.plain import blaming, read_json, read_tensors, read_yaml

FORMAT = 4
LIBRARIES = ("spinbayes", "torch", "pyro-ppl", "lightning", "hydra-core", "numpy", "numba")


class Record(BaseModel):
    """`run.json`."""

    format: int = FORMAT
    command: str
    finished: bool = False  # whether the results are those of the config and the checkpoint
    has_model: bool = True  # which a fit to a table of observables has not
    job: str | None  # on Slurm, the job and task that started it
    seed: int
    threads: Annotated[int, Field(gt=0, le=1_024)]
    problem: Problem
    encoding: AnyEncoding | None = None  # from raw inputs to the network's; formats 1 and 2 leave it to the data
    inputs: dict[str, str]  # the SHA-256 of each part of the data
    versions: dict[str, str] = Field(
        default_factory=lambda: {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}
    )

    @property
    def is_evaluation(self) -> bool:
        return not self.command.startswith("python train.py")

    @field_validator("command")
    @classmethod
    def _is_quoted_soundly(cls, command: str) -> str:
        shlex.split(command)
        return command


class _Choices(BaseModel):
    data: str
    net: str
    prior: str
    method: str


class _Config(BaseModel):
    """The outline of `config.yaml`. The values are checked as a typed command's are."""

    data: Node
    net: Node
    prior: Node
    method: Node
    ood: Node | None = None
    study: Node | None = None
    guide: Node | None = None
    likelihood: Node
    mc: Node
    trainer: Node
    choices: _Choices
    derived: list[str] = []  # the data's options that were left null, and follow from its others


class _Checkpoint(BaseModel):
    model_config = ConfigDict(strict=True)
    state_dict: dict[str, Any]
    global_step: NonNegativeInt
    progress: dict[str, Any] | None = None


def _validated(schema: type[BaseModel], content: Any, path: Path) -> Any:
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"])) or "its content"
        raise UserError(f"{path} is cut off or damaged: {where}: {fault['msg'].lower()}") from error


def as_yaml(config: Node) -> str:
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True)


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

    @property
    def has_record(self) -> bool:
        return exists(self.path / "run.json")

    @contextmanager
    def writing(self, fresh: bool = False) -> Iterator[None]:
        """Of two processes that race for the folder, one is refused."""
        with sole_writer(self.path):
            if fresh:
                refuse_if_used(self.path)
                self.held_out.unlink(missing_ok=True)
            remove_partial_files(self.path)
            (self.path / "figures").mkdir(exist_ok=True)
            yield

    def describe(self, config: Node, record: Record) -> None:
        """Writes all that it takes to rebuild the model and to repeat the run. `config` names its options."""
        write_text(self.path / "config.yaml", as_yaml(config))
        self.write_record(record)

    def write_record(self, record: Record) -> None:
        write_text(self.path / "run.json", json.dumps(record.model_dump(), indent=2) + "\n")

    @classmethod
    def open(cls, path: str) -> Self:
        folder = cls(Path(str(path)).expanduser())
        if not folder.has_record:
            inner = sorted(found.parent for found in folder.path.glob("*/run.json"))
            began = " If it was killed as it began, give its command again." * (folder.path / "figures").is_dir()
            hint = f" It holds runs, such as {inner[0]}." if inner else began
            raise UserError(f"{folder.path} is not a run folder: it has no run.json.{hint}")
        return folder

    def record(self) -> Record:
        file = self.path / "run.json"
        content = read_json(file)
        found = content.get("format") if isinstance(content, dict) else None
        if isinstance(found, int) and found > FORMAT:
            raise UserError(
                f"{self.path} has format {found}, and this release reads up to {FORMAT}. Upgrade spinbayes."
            )
        if found not in range(1, FORMAT + 1):
            raise UserError(f"{file} is cut off or damaged: it gives no format")
        return _validated(Record, format1.migrate_record(content, self.path) if found == 1 else content, file)

    def stored_config(self) -> Node:
        """In the present format, whichever it was written in."""
        file, record = self.path / "config.yaml", self.record()
        content = read_yaml(file)
        _validated(_Config, content, file)
        with blaming(file):
            for migration in (format1, format2, format3)[record.format - 1 :]:
                migration.migrate_config(content, record.problem)
        return content

    def config(self, trusted: Collection[str]) -> Node:
        """Ready to be built. Its classes are those that ship with the package, and the `trusted` ones."""
        file, plain = self.path / "config.yaml", self.stored_config()
        try:
            to_classes(plain, trusted)
        except UserError as error:
            raise UserError(f"{file}: {error}") from error
        return {"derived": []} | plain

    def read_checkpoint(self) -> dict[str, Any]:
        content = read_tensors(self.checkpoint)
        _validated(_Checkpoint, content, self.checkpoint)
        return content
