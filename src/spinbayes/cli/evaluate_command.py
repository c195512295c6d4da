"""`evaluate.py`: report on a run, from its folder alone."""

import shlex

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.utils import get_object
from lightning.pytorch.accelerators import CUDAAccelerator, MPSAccelerator
from omegaconf import DictConfig, OmegaConf, open_dict

from spinbayes.cli import slurm
from spinbayes.cli.attempts import Attempt
from spinbayes.cli.config.build import build, foreign_inputs, stored_form
from spinbayes.cli.config.checks import check_settings
from spinbayes.cli.config.defaults import reads_scans
from spinbayes.cli.config.overrides import typed_overrides
from spinbayes.cli.job import command_line, in_sweep, output_folder
from spinbayes.cli.output.console import print_lines
from spinbayes.cli.output.report import publish
from spinbayes.cli.reopen import load_method, reopen_config
from spinbayes.cli.training.process import use_threads
from spinbayes.data.base import Data, Problem
from spinbayes.data.encoding import Waves
from spinbayes.data.scans import NewStates
from spinbayes.errors import UserError
from spinbayes.methods.base import Method
from spinbayes.signals import ending_at_once
from spinbayes.store.folder import Record, RunFolder
from spinbayes.store.held_out import Stored
from spinbayes.store.plain import blaming
from spinbayes.tasks.registry import task_for
from spinbayes.tasks.results import Results

_OF_THE_MODEL = ("net", "prior", "method", "likelihood", "guide", "random_biases", "trainer", "mc.train")


def evaluate_command(asked: DictConfig) -> tuple[Results, RunFolder]:
    if OmegaConf.is_missing(asked, "run"):
        raise UserError("name the run to evaluate: run=DIR")
    for key in typed_overrides().keys() - {"trainer.accelerator"}:
        if key in _OF_THE_MODEL or key.replace("/", ".").partition(".")[0] in _OF_THE_MODEL:
            raise UserError(f"the model comes from the run, so {key} cannot change. Train a new run with it.")
    run, folder = RunFolder.open(asked.run), RunFolder(output_folder(asked))
    stored = reopen_config(run, asked.trust)
    config, trained = _with_changes(stored.copy(), asked), run.record()
    check_settings(config)
    attempt = Attempt("run.json", shlex.join(command_line("evaluate.py")), slurm.job_name())
    again = attempt.continues(folder.path, in_sweep())
    use_threads(config.threads)
    method, warnings = load_method(run, config)
    method.to(_device(method, config.trainer.accelerator))
    with ending_at_once(), blaming(run.path, "cannot be evaluated on these data"):
        data = _data(run, config, asked, trained)
        print_lines(data.notes)
        _check_fit(data, trained.problem, method.model.network.any_size)
        foreign = foreign_inputs(config, trained.problem)
    inputs = {name: data.split(name).digest() for name in data.held_out}
    if config.data == stored.data and any(trained.inputs.get(name, own) != own for name, own in inputs.items()):
        warnings.append("These held-out data are not the ones that the run had, and may include its training data.")

    torch.manual_seed(config.seed)
    results = task_for(trained.problem).assess(method, data, config.mc.predict, foreign)
    results.warnings += warnings
    record = Record(
        command=attempt.command,
        job=attempt.job,
        seed=config.seed,
        threads=torch.get_num_threads(),
        problem=trained.problem,
        encoding=trained.encoding,
        inputs=inputs,
    )
    with folder.writing(fresh=not again):
        folder.describe(stored_form(config), record)
        publish(folder, results, config, record.command)
        folder.write_record(record.model_copy(update={"finished": True}))
    return results, folder


def _device(method: Method, accelerator: str) -> str:
    """The run's own kind, where this machine has it."""
    if accelerator in ("auto", "gpu", "cuda") and CUDAAccelerator.is_available():
        return "cuda"
    single = method.model.prior_scale.dtype == torch.float32  # all that Apple's GPUs have
    return "mps" if accelerator in ("auto", "gpu", "mps") and single and MPSAccelerator.is_available() else "cpu"


def _data(run: RunFolder, config: DictConfig, asked: DictConfig, trained: Record) -> Data:
    if HydraConfig.get().runtime.choices["data"] and isinstance(trained.encoding, Waves):
        if "task" in config.data:
            config.data.task = "phases"
        return NewStates(build(config, "data", evaluating=True, several_sizes=True), trained.encoding)
    if HydraConfig.get().runtime.choices["data"]:
        if "task" in config.data and "data.task" not in typed_overrides():
            config.data.task = trained.problem.task
        return build(config, "data", evaluating=True, encoding=trained.encoding)
    if not (getattr(get_object(config.data._target_), "keeps_held_out", False) or reads_scans(config)):
        return build(config, "data")
    if asked.get("data"):
        group = "files" if reads_scans(config) else config.choices.data
        raise UserError(f"to evaluate other files, name them afresh: data={group} data.path=…")
    return Stored(run.held_out, trained)


def _with_changes(config: DictConfig, asked: DictConfig) -> DictConfig:
    """The run's config with the data, draw counts and hardware that the user asked for."""
    choices, typed = HydraConfig.get().runtime.choices, typed_overrides()
    with open_dict(config):
        # Other data takes the run's seed too, so that its test split is not another run's training split.
        asked.seed = config.seed if asked.seed is None else asked.seed
        config.seed, config.threads, config.kernels = asked.seed, asked.threads, asked.kernels
        if typed.keys() & {"data.lattice", "data.coupling"}:  # the temperatures that suit them are others
            config.data.update({key: None for key in config.derived if key in config.data})
        for group in ("data", "ood"):
            if choices[group]:
                config[group] = OmegaConf.to_container(asked[group], resolve=True)
                config.choices[group] = choices[group]
                continue
            for key, value in asked.get(group, {}).items():
                if key not in (config.get(group) or ()):
                    raise UserError(f"{group}={config.choices.get(group, 'null')} has no option {key}")
                config[group][key] = value
    config.mc.predict = config.mc.predict if asked.mc.predict is None else asked.mc.predict
    config.trainer.accelerator = asked.trainer.accelerator or config.trainer.accelerator
    return config


def _check_fit(data: Data, problem: Problem, any_size: bool) -> None:
    if data.task != problem.task:
        raise UserError(f"the run was trained on {problem.task}, and this data holds {data.task}")
    for name in data.held_out:
        if (shape := tuple(data.split(name).inputs.shape[1:])) != problem.input_shape and not any_size:
            raise UserError(f"the run takes inputs of shape {problem.input_shape}, and this data has {shape}")
