"""What happens around each training step."""

import sys
import time
from collections.abc import Callable
from typing import Any

from lightning import Callback, LightningModule, Trainer
from tqdm import tqdm

SECONDS_BETWEEN_LOG_LINES = 15


class Progress(Callback):
    """One bar for the whole fit, where the terminal can show one. Chains also report to a log file, now and then."""

    def __init__(self) -> None:
        self.bar = tqdm(disable=True)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        total, done = trainer.estimated_stepping_batches, trainer.global_step
        hidden = None if trainer.is_global_zero else True
        self.bar = tqdm(desc="Training", total=total, initial=done, leave=False, disable=hidden)
        self.sampling: int | None = None  # how many steps the chains take
        self.last_line = time.monotonic()

    def on_train_batch_end(self, *_: Any) -> None:
        self.bar.update()

    def on_pause(self, done: int, total: int) -> None:
        if total != self.sampling:  # Gibbs chains may be run again, for longer
            self.bar.close()
            self.bar, self.sampling = tqdm(desc="Sampling", total=total, initial=done, leave=False, disable=None), total
        self.bar.update(done - self.bar.n)
        if self.bar.disable and time.monotonic() - self.last_line >= SECONDS_BETWEEN_LOG_LINES:
            print(f"Sampling: {done / total:.0%}", file=sys.stderr)
            self.last_line = time.monotonic()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        shown = [name for name in ("val/accuracy", "val/nll") if name in trainer.callback_metrics]
        self.bar.set_postfix({name: f"{trainer.callback_metrics[name]:.4f}" for name in shown})

    def on_train_end(self, *_: Any) -> None:
        self.bar.close()

    def on_exception(self, *_: Any) -> None:
        self.bar.close()


def is_due(trainer: Trainer, steps: int) -> bool:
    """After every `steps` optimiser steps, except the last."""
    return 0 < trainer.global_step < trainer.estimated_stepping_batches and trainer.global_step % steps == 0


class Every(Callback):
    def __init__(self, steps: int, action: Callable[[Trainer], None]) -> None:
        self.steps, self.action = steps, action

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if is_due(trainer, self.steps):
            self.action(trainer)
