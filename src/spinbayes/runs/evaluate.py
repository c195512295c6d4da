"""`evaluate.py`: report on a finished run, from its folder alone."""

from collections.abc import Sequence
from pathlib import Path

import torch
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf, open_dict

from spinbayes.data.base import Data, Problem
from spinbayes.data.stored import Stored
from spinbayes.errors import UserError
from spinbayes.methods.base import Method
from spinbayes.runs.assess import assess, foreign_inputs
from spinbayes.runs.build import build, build_method
from spinbayes.runs.checks import check_settings
from spinbayes.runs.folder import RunFolder
from spinbayes.runs.job import command_line, output_folder
from spinbayes.runs.options import typed_overrides
from spinbayes.runs.results import Results
from spinbayes.storage import refuse_if_used


def load_run(folder: str | Path, trust: Sequence[str] = ()) -> Method:
    """The fitted method of a run folder, on the CPU. `trust` names classes from outside spinbayes that it may use."""
    run = RunFolder.open(str(folder))
    with torch.random.fork_rng(devices=[]):  # building the model seeds torch
        return load_method(run, run.config(list(trust)))


def load_method(run: RunFolder, config: DictConfig) -> Method:
    method = build_method(config, run.problem())
    try:
        method.load_state_dict(run.load(run.checkpoint)["state_dict"])
    except (KeyError, RuntimeError) as error:
        raise UserError(f"{run.checkpoint} does not fit the model in {run.path / 'config.yaml'}") from error
    return method.eval()


def evaluate_command(asked: DictConfig) -> tuple[Results, RunFolder]:
    if OmegaConf.is_missing(asked, "run"):
        raise UserError("name the run to evaluate: run=DIR")
    run, folder = RunFolder.open(asked.run), RunFolder(output_folder(asked))
    config = _with_changes(run.config(list(asked.trust)), asked)
    check_settings(config)
    refuse_if_used(folder.path)
    method = load_method(run, config).to("cuda" if torch.cuda.is_available() else "cpu")
    problem = run.problem()
    data = _data(run, config, asked, problem)
    _check_fit(data, problem, getattr(method.model.network.module, "any_size", False))
    foreign = foreign_inputs(build(config, "ood") if config.get("ood") else None, problem)

    torch.manual_seed(config.seed)
    results = assess(method, data, config.mc.predict, foreign)
    folder.claim()
    folder.describe(config, problem, command_line("evaluate.py"))
    folder.publish(results, config)
    return results, folder


def _data(run: RunFolder, config: DictConfig, asked: DictConfig, problem: Problem) -> Data:
    if HydraConfig.get().runtime.choices["data"]:
        if "task" in config.data and "data.task" not in typed_overrides():
            config.data.task = problem.task
        return build(config, "data", evaluating=True)
    if "path" not in config.data or "task" not in config.data:
        return build(config, "data")
    if asked.get("data"):
        raise UserError("to evaluate other files, name them afresh: data=files data.path=…")
    return Stored(run.load(run.held_out), problem)


def _with_changes(config: DictConfig, asked: DictConfig) -> DictConfig:
    """The run's config with the data and draw counts that the user asked for."""
    choices = HydraConfig.get().runtime.choices
    with open_dict(config):
        # Other data takes the run's seed too, so that its test split is not another run's training split.
        asked.seed = config.seed if asked.seed is None else asked.seed
        config.seed = asked.seed
        for group in ("data", "ood"):
            if choices[group]:
                config[group], config.choices[group] = (
                    OmegaConf.to_container(asked[group], resolve=True),
                    choices[group],
                )
            elif (root := OmegaConf.select(config, f"{group}.root")) and not Path(root).expanduser().is_dir():
                config[group].root = None  # the run came from another machine
    config.mc.predict = config.mc.predict if asked.mc.predict is None else asked.mc.predict
    if not choices["data"]:
        for key, value in asked.get("data", {}).items():
            if key not in config.data:
                raise UserError(f"data={config.choices.data} has no option {key}")
            config.data[key] = value
    return config


def _check_fit(data: Data, problem: Problem, any_size: bool) -> None:
    if data.task != problem.task:
        raise UserError(f"the run was trained on {problem.task}, and this data holds {data.task}")
    for name in data.held_out:
        if (shape := tuple(data.split(name).inputs.shape[1:])) != problem.input_shape and not any_size:
            raise UserError(f"the run takes inputs of shape {problem.input_shape}, and this data has {shape}")
