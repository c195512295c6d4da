"""The Ising energy as a network that is linear in its weights."""

import math

import torch
from torch import Tensor, nn

from spinbayes.capabilities import Capability
from spinbayes.limits import require_memory
from spinbayes.validation import checked


class LinearIsing(nn.Module):
    """Its weights are J_ij for i < j, row by row, and then h_i if there are `fields`.

    It maps spins [state, spin] to energies [state, 1], or with `local_fields` to h_i + Σ_j J_ij s_j, [state, spin].
    The energy has no intercept weight: it is measured from the training means, which is what a flat prior gives.
    """

    requires = (Capability.SPIN_DATA,)
    provides = (Capability.ISING_NET,)
    pairs: Tensor  # [2, pair]
    mean_features: Tensor  # [weight]
    mean_energy: Tensor

    @checked
    def __init__(self, input_shape: tuple[int, ...], fields: bool = True, local_fields: bool = False) -> None:
        super().__init__()
        self.n_spins, self.fields, self.local_fields = math.prod(input_shape), fields, local_fields
        self.n_pairs = math.comb(self.n_spins, 2)
        require_memory(
            400 * self.n_pairs, f"the {self.n_pairs:,} couplings of {self.n_spins:,} spins", "Use fewer spins."
        )
        size = self.n_pairs + fields * self.n_spins
        self.weight = nn.Parameter(torch.zeros(1, size, dtype=torch.float64))
        self.register_buffer("pairs", torch.triu_indices(self.n_spins, self.n_spins, 1), persistent=False)
        self.register_buffer("mean_features", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("mean_energy", torch.zeros((), dtype=torch.float64))

    def features(self, spins: Tensor) -> Tensor:
        """The energy's derivative with respect to each weight, ±1: [state, spin] → [state, weight], same type."""
        rows = [spins[:, i + 1 :] * -spins[:, i, None] for i in range(self.n_spins - 1)]
        return torch.cat([*rows, -spins] if self.fields else rows, dim=1)

    def centre_on(self, spins: Tensor, energies: Tensor) -> None:
        """Measures energies from the means of these training data, [state, spin] and [state]."""
        chunks = spins.split(max(1, 2**23 // len(self.mean_features)))
        total = sum(self.features(chunk.to(torch.int8)).sum(dim=0, dtype=torch.float64) for chunk in chunks)
        self.mean_features.copy_(torch.as_tensor(total) / len(spins))
        self.mean_energy.copy_(energies.double().mean())

    def forward(self, spins: Tensor) -> Tensor:
        weights = self.weight[0]
        upper = weights.new_zeros(self.n_spins, self.n_spins).index_put(tuple(self.pairs), weights[: self.n_pairs])
        fields = weights[self.n_pairs :] if self.fields else 0
        if self.local_fields:
            return spins @ (upper + upper.T) + fields
        energies = -(spins * (spins @ upper + fields)).sum(dim=1, keepdim=True)
        return energies - weights @ self.mean_features + self.mean_energy
