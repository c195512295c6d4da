"""`evaluate.py`: report on a finished run, from its folder alone."""

import torch
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf, open_dict

from spinbayes.data.base import Data, Problem
from spinbayes.errors import UserError
from spinbayes.methods.base import Method
from spinbayes.runs.assess import assess, foreign_inputs
from spinbayes.runs.build import build, build_method
from spinbayes.runs.checks import check_settings
from spinbayes.runs.console import print_results
from spinbayes.runs.folder import RunFolder, refuse_if_used
from spinbayes.runs.job import command_line, output_folder
from spinbayes.runs.results import Results


def load_method(run: RunFolder, config: DictConfig) -> Method:
    method = build_method(config, run.problem())
    try:
        method.load_state_dict(run.load(run.checkpoint)["state_dict"])
    except (KeyError, RuntimeError) as error:
        raise UserError(f"{run.checkpoint} does not fit the model in {run.path / 'config.yaml'}") from error
    return method.eval()


def evaluate_command(asked: DictConfig) -> Results:
    if OmegaConf.is_missing(asked, "run"):
        raise UserError("name the run to evaluate: run=DIR")
    run, folder = RunFolder.open(asked.run), RunFolder(output_folder(asked))
    config = _with_changes(run.config(list(asked.trust)), asked)
    check_settings(config)
    refuse_if_used(folder.path)
    method = load_method(run, config).to("cuda" if torch.cuda.is_available() else "cpu")
    data: Data = build(config, "data")
    problem = run.problem()
    _check_fit(data, problem)
    foreign = foreign_inputs(build(config, "ood") if config.get("ood") else None, problem.input_shape)

    torch.manual_seed(config.seed)
    results = assess(method, data, config.mc.predict, foreign)
    folder.claim()
    folder.describe(config, problem, command_line("evaluate.py"))
    results.write(folder.path)
    print_results(results, folder.path)
    return results


def _with_changes(config: DictConfig, asked: DictConfig) -> DictConfig:
    """The run's config with the data and draw counts that the user asked for."""
    choices = HydraConfig.get().runtime.choices
    with open_dict(config):
        # Other data takes the run's seed too, so that its test split is not another run's training split.
        asked.seed = config.seed if asked.seed is None else asked.seed
        config.seed = asked.seed
        OmegaConf.resolve(asked)
        for group in ("data", "ood"):
            if choices[group]:
                config[group], config.choices[group] = asked[group], choices[group]
            elif config.get(group) and "root" in config[group]:
                config[group].root = None  # where this machine keeps its data
    config.mc.predict = config.mc.predict if asked.mc.predict is None else asked.mc.predict
    for key, value in asked.get("data", {}).items():
        if key not in config.data:
            raise UserError(f"data={config.choices.data} has no option {key}")
        config.data[key] = value
    return config


def _check_fit(data: Data, problem: Problem) -> None:
    shape = tuple(data.split("test").inputs.shape[1:])
    if data.task != problem.task:
        raise UserError(f"the run was trained on {problem.task}, and this data holds {data.task}")
    if shape != problem.input_shape:
        raise UserError(f"the run takes inputs of shape {problem.input_shape}, and this data has {shape}")
