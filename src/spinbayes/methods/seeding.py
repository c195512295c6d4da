"""Noise that depends only on where in a run it is drawn, so that resuming needs no saved generator."""

from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer


def seed_torch(device: torch.device, *place: int) -> None:
    # torch.manual_seed would record a traceback for every kind of device that is not in use.
    seed_device = torch.default_generator.manual_seed if device.type == "cpu" else torch.manual_seed
    seed_device(int(np.random.SeedSequence(place).generate_state(1)[0]))


def seeded_generator() -> np.random.Generator:
    """A NumPy generator that follows torch's seed."""
    return np.random.default_rng(int(torch.randint(2**62, ())))


class SeedEachStep(Callback):
    """Makes a step's noise depend only on the seed, the step and the rank, so that a resumed run repeats it."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        seed_torch(pl_module.device, self.seed, trainer.global_step, trainer.global_rank)
