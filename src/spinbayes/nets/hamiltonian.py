"""The Ising energy as a network that is linear in its weights."""

import math

import torch
from torch import Tensor, nn

from spinbayes.capabilities import Capability
from spinbayes.couplings.regression import count_weights, feature_chunks
from spinbayes.couplings.requirements import require_room_for_pairs
from spinbayes.validation import checked


class LinearIsing(nn.Module):
    """The Ising energy, whose weights are J_ij for i < j, row by row, and then any fields h_i.

    It maps ±1 in [state, spin] to energies, [state, 1]. The energy has no intercept weight: it is measured from the
    training means, which is what a flat prior gives.

    Args:
        input_shape: of one state. A lattice is flattened row by row.
        fields: whether there are weights for h.
        local_fields: gives h_i + Σ_j J_ij s_j, [state, spin], in place of the energy, for the `Pseudo` likelihood.

    >>> net = LinearIsing((3,), fields=False)
    >>> net.weight.data[0] = torch.tensor([1.0, 0.0, 0.5])
    >>> net(torch.tensor([[1, 1, 1], [1, 1, -1]])).tolist()
    [[-1.5], [-0.5]]
    """

    requires = (Capability.SPIN_DATA, Capability.WEIGHT_INTERVALS)
    provides = (Capability.ISING_NET,)
    pairs: Tensor  # [2, pair]
    mean_features: Tensor  # [weight]
    mean_energy: Tensor

    @checked
    def __init__(self, input_shape: tuple[int, ...], fields: bool = True, local_fields: bool = False) -> None:
        super().__init__()
        self.n_spins, self.fields, self.local_fields = math.prod(input_shape), fields, local_fields
        self.n_pairs = math.comb(self.n_spins, 2)
        require_room_for_pairs(self.n_spins)
        size = count_weights(self.n_spins, fields)
        self.weight = nn.Parameter(torch.zeros(1, size, dtype=torch.float64))
        self.register_buffer("pairs", torch.triu_indices(self.n_spins, self.n_spins, 1), persistent=False)
        self.register_buffer("mean_features", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("mean_energy", torch.zeros((), dtype=torch.float64))

    def centre_on(self, spins: Tensor, energies: Tensor) -> None:
        """Measures energies from the means of these training data, [state, spin] and [state]."""
        chunks = feature_chunks(spins.flatten(1).cpu().numpy(), self.fields)
        self.mean_features.copy_(torch.as_tensor(sum(chunk.sum(axis=0) for chunk in chunks) / len(spins)))
        self.mean_energy.copy_(energies.double().mean())

    def forward(self, spins: Tensor) -> Tensor:
        weights = self.weight[0]
        spins = spins.flatten(1).to(weights.dtype)
        upper = weights.new_zeros(self.n_spins, self.n_spins).index_put(tuple(self.pairs), weights[: self.n_pairs])
        fields = weights[self.n_pairs :] if self.fields else 0
        if self.local_fields:
            return spins @ (upper + upper.T) + fields
        energies = -(spins * (spins @ upper + fields)).sum(dim=1, keepdim=True)
        return energies - weights @ self.mean_features + self.mean_energy
