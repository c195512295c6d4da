"""From the `trainer.*` options to Lightning's trainer, on a laptop or a cluster."""

import os
from typing import Any

from lightning import Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch.utilities import rank_zero_only
from omegaconf import DictConfig, OmegaConf

from spinbayes.cli import slurm
from spinbayes.data.base import Data
from spinbayes.errors import UserError, one_line
from spinbayes.limits import require_memory
from spinbayes.methods.base import Method, OnePass, require_full_weights

BYTES_PER_PROCESS = 2**29  # for its libraries alone


class Processes:
    """Those that train one run together. Asking Lightning for them also tries the options, before any long work."""

    def __init__(self, config: DictConfig) -> None:
        options = _options(config) | {"logger": False, "val_check_interval": None}
        # Left to itself, Lightning takes every Slurm allocation for one job of DDP, and requeues it in its own way.
        self.environment: ClusterEnvironment = (
            TorchElasticEnvironment() if TorchElasticEnvironment.detect() else LightningEnvironment()
        )
        trial = _trainer(options, plugins=[self.environment])
        require_memory(trial.num_devices * BYTES_PER_PROCESS, "these processes", "Lower trainer.devices.")
        self.count = trial.world_size
        self.from_srun = self.count > 1 and slurm.tasks_of_step() > 1 and not TorchElasticEnvironment.detect()
        if self.from_srun:
            if slurm.tasks_of_step() != self.count:
                raise UserError(
                    f"srun started {slurm.tasks_of_step()} tasks, and trainer.devices and trainer.num_nodes make "
                    f"{self.count}. Start one task for each device."
                )
            os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(trial.num_devices))  # Lightning insists on it
            self.environment = SLURMEnvironment(auto_requeue=False)
        elif trial.num_nodes > 1 and "MASTER_ADDR" not in os.environ:
            raise UserError(f"trainer.num_nodes={trial.num_nodes} needs srun or torchrun to start the processes")
        # Lightning would take this from SLURM_PROCID, even where each task is a run of its own.
        rank_zero_only.rank = self.environment.global_rank() if self.count > 1 else 0  # type: ignore[attr-defined]
        self.is_main: bool = rank_zero_only.rank == 0  # type: ignore[attr-defined]


def plan_steps(config: DictConfig, data: Data) -> None:
    """Turns epochs into steps, which survive a resume exactly where Lightning's count of epochs may not."""
    trainer = config.trainer
    if trainer.max_epochs:
        limits = [trainer.max_epochs * len(data.train_dataloader()), trainer.max_steps]
        trainer.max_steps = min(limit for limit in limits if limit > 0)


def check_trainer(config: DictConfig, method: Method, processes: Processes) -> None:
    if not isinstance(method, OnePass):
        require_full_weights(config.trainer.precision)
    elif processes.count > 1:
        raise UserError(f"method={config.choices.method} takes no gradient steps to share out. Use trainer.devices=1.")


def build_trainer(config: DictConfig, method: Method, processes: Processes, validates: bool, **parts: Any) -> Trainer:
    options = _options(config) | {"max_epochs": None} | ({} if validates else {"limit_val_batches": 0})
    if processes.count == 1:
        options["strategy"] = "auto"  # DDP would leave its process group to the next job of a sweep
    if isinstance(method, OnePass):
        # It sees every batch once, and solves in the model's own precision. No other option applies.
        options = {key: options[key] for key in ("accelerator", "devices", "enable_checkpointing")}
        options |= {
            "max_epochs": 1,
            "limit_val_batches": 0,
            "enable_progress_bar": False,
            "enable_model_summary": False,
        }
    elif options["check_val_every_n_epoch"]:
        options["val_check_interval"] = 1.0  # at the ends of those epochs
    plugins = [processes.environment, *parts.pop("plugins")]
    return _trainer(options, plugins=plugins, **parts)


def _options(config: DictConfig) -> dict[str, Any]:
    options: Any = OmegaConf.to_container(config.trainer)
    if options.get("accumulate_grad_batches", 1) != 1:
        raise UserError("trainer.accumulate_grad_batches is not supported. Raise data.batch_size instead.")
    options.pop("default_root_dir", None)  # always the run folder
    return options | {"inference_mode": False}  # what is cached while validating is differentiated while training


def _trainer(options: dict[str, Any], **parts: Any) -> Trainer:
    try:
        return Trainer(**options, **parts)
    except (MisconfigurationException, TypeError, ValueError, RuntimeError, ImportError) as error:
        raise UserError(f"trainer: {one_line(error)}") from error
