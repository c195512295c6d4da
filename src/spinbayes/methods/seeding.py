"""Noise that depends only on where in a run it is drawn, so that resuming needs no saved generator."""

import numpy as np
import torch


def seed_torch(device: torch.device, *place: int) -> None:
    # torch.manual_seed would record a traceback for every kind of device that is not in use.
    seed_device = torch.default_generator.manual_seed if device.type == "cpu" else torch.manual_seed
    seed_device(int(np.random.SeedSequence(place).generate_state(1)[0]))


def seeded_generator() -> np.random.Generator:
    """A NumPy generator that follows torch's seed."""
    return np.random.default_rng(int(torch.randint(2**62, ())))
