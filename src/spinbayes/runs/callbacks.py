"""What happens around each training step."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO
from tqdm import tqdm

from spinbayes.runs.folder import save_tensors


class SeedEachStep(Callback):
    """Makes a step's noise depend only on the seed, the step and the rank, so that a resumed run repeats it."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        entropy = np.random.SeedSequence([self.seed, trainer.global_step, trainer.global_rank])
        # torch.manual_seed would record a traceback for every kind of device that is not in use.
        seed_device = torch.default_generator.manual_seed if pl_module.device.type == "cpu" else torch.manual_seed
        seed_device(int(entropy.generate_state(1)[0]))


class Progress(Callback):
    """One bar for the whole fit, where the terminal can show one."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        total, done = trainer.estimated_stepping_batches, trainer.global_step
        hidden = None if trainer.is_global_zero else True
        self.bar = tqdm(desc="Training", total=total, initial=done, leave=False, disable=hidden)

    def on_train_batch_end(self, *_: Any) -> None:
        self.bar.update()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        shown = [name for name in ("val/accuracy", "val/nll") if name in trainer.callback_metrics]
        self.bar.set_postfix({name: f"{trainer.callback_metrics[name]:.4f}" for name in shown})

    def on_train_end(self, *_: Any) -> None:
        self.bar.close()

    def on_exception(self, *_: Any) -> None:
        if hasattr(self, "bar"):
            self.bar.close()


class Every(Callback):
    """Calls `action` with the trainer after every `steps` optimiser steps, except the last."""

    def __init__(self, steps: int, action: Callable[[Trainer], None]) -> None:
        self.steps, self.action = steps, action

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if 0 < trainer.global_step < trainer.estimated_stepping_batches and trainer.global_step % self.steps == 0:
            self.action(trainer)


class AtomicCheckpoints(TorchCheckpointIO):
    """Lightning's own writer goes through the system's temporary folder, and a move from there may be cut short."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None) -> None:
        save_tensors(Path(path), checkpoint)
