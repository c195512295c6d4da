"""The networks as plain torch. Their kernels are in test_kernels.py."""

import pytest
import torch
from torch import nn

from spinbayes.nets.lenet5 import LeNet5
from spinbayes.nets.mlp import MLP
from spinbayes.nets.periodic import Periodic


def test_lenet_has_the_published_number_of_kernel_weights():
    assert sum(p.numel() for p in LeNet5((1, 40, 40), 2).parameters() if p.ndim > 1) == 1_058_718


@pytest.mark.parametrize("shape", [(1, 4, 4), (1, 9, 14), (3, 8, 5)])
def test_lenet_is_the_textbook_network(shape):
    net, images = LeNet5(shape, 3), torch.randn(5, *shape)
    assert all(type(layer).__module__.startswith("torch.nn") for layer in net.children())
    convolutions = nn.Sequential(
        *[net.conv1, nn.ReLU(), nn.MaxPool2d(2), net.conv2, nn.ReLU(), nn.MaxPool2d(2), net.conv3, nn.ReLU()]
    )
    features = convolutions(images).permute(0, 2, 3, 1).flatten(1)
    torch.testing.assert_close(net(images), net.dense2(net.dense1(features).relu()))


@pytest.mark.parametrize("kind", [LeNet5, MLP, Periodic])
def test_each_net_gives_gradients_for_each_input_and_compiles_whole(kind):
    torch.manual_seed(0)
    net, images = kind((1, 4, 4), 2), torch.randn(2, 16, 1, 4, 4)
    parameters = dict(net.named_parameters())
    gradient = torch.func.grad(lambda own, batch: torch.func.functional_call(net, own, batch).square().sum())
    found = torch.vmap(gradient, (None, 0))(parameters, images)
    compiled = torch.compile(net, backend="aot_eager", fullgraph=True)
    for index, run in enumerate([net, compiled]):
        expected = torch.autograd.grad(run(images[index]).square().sum(), list(parameters.values()))
        torch.testing.assert_close([values[index] for values in found.values()], expected)


@pytest.mark.parametrize(("size", "patch", "stride"), [(8, 2, 2), (14, 5, 2), (9, 3, 1)])
def test_periodic_net_is_invariant_at_any_size(size, patch, stride):
    torch.manual_seed(0)
    net, spins = (
        Periodic((1, 40, 40), 2, patch=patch, stride=stride).double(),
        torch.randn(5, 1, size, size).sign().double(),
    )
    assert net(spins).std() > 1e-5
    torch.testing.assert_close(net(-spins), net(spins), rtol=0, atol=1e-14)
    torch.testing.assert_close(net(spins.roll((stride, 3 * stride), (2, 3))), net(spins), rtol=0, atol=1e-14)
