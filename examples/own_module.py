"""Makes your own `nn.Module` Bayesian, with no Hydra."""

import torch
from lightning import Trainer
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from spinbayes.api import SVI, BayesianModel, Categorical, Normal

torch.manual_seed(0)
inputs = torch.randn(400, 2)
labels = (inputs.norm(dim=1) > 1.2).long()

net = nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 2))
model = BayesianModel(net, Normal(), Categorical(), input_shape=(2,), n_data=len(inputs))
method = SVI(model, learning_rate=0.03)
trainer = Trainer(max_steps=400, logger=False, enable_checkpointing=False, enable_progress_bar=False)
trainer.fit(method, DataLoader(TensorDataset(inputs, labels), batch_size=100, shuffle=True))

points = torch.tensor([[0.0, 0.0], [1.2, 0.0], [3.0, 0.0]])
predictive = model.likelihood.predictive(method.draws(points, n_draws=200))
for point, probability, doubt in zip(points, predictive.mean[:, 1], predictive.epistemic, strict=True):
    print(f"at radius {point[0]:.1f}: p(outside) = {probability:.2f}, epistemic uncertainty {doubt:.3f} nats")
