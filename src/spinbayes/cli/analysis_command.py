"""`train.py` for a task that needs no network."""

from collections.abc import Callable
from typing import Any

from omegaconf import DictConfig, OmegaConf

from spinbayes.cli.attempts import Attempt
from spinbayes.cli.config.build import options_of, stored_form
from spinbayes.cli.job import in_sweep
from spinbayes.cli.output.board import Board
from spinbayes.cli.output.console import print_lines
from spinbayes.cli.output.report import publish
from spinbayes.data.base import Problem
from spinbayes.store.folder import Record, RunFolder
from spinbayes.tasks.results import Results


def run_analysis(
    analyse: Callable[..., Results], config: DictConfig, folder: RunFolder, attempt: Attempt
) -> tuple[Results, RunFolder]:
    """It takes seconds, so an attempt that was cut short starts again."""
    again = attempt.continues(folder.path, in_sweep())
    options: Any = OmegaConf.to_container(config.data)
    with options_of("data"):
        results = analyse(**options)
    print_lines(results.read)
    used = OmegaConf.create(
        {"seed": config.seed, "data": options, "choices": {"data": config.choices.data}, "derived": []}
    )
    problem = Problem(config.data.task, (), 1)
    record = Record(
        command=attempt.command,
        job=attempt.job,
        seed=config.seed,
        threads=1,
        problem=problem,
        inputs={},
        has_model=False,
    )
    with folder.writing(fresh=not again):
        folder.describe(stored_form(used), record)
        publish(folder, results, used, record.command)
        board = Board(folder.path)
        board.log_config(used)
        board.log_results(results, 0)
        board.finalize("success")
        folder.write_record(record.model_copy(update={"finished": True}))
    return results, folder
