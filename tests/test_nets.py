import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from spinbayes.nets.fourier import FourierConv2d
from spinbayes.nets.lenet5 import LeNet5
from spinbayes.nets.periodic import Periodic


def test_lenet_has_the_published_number_of_kernel_weights():
    assert sum(p.numel() for p in LeNet5((1, 40, 40), 2).parameters() if p.ndim > 1) == 1_058_718


@given(st.integers(4, 30), st.integers(4, 30), st.sampled_from([1, 17]))
def test_lenet_has_the_values_and_gradients_of_the_textbook_network(height, width, batch):
    torch.manual_seed(0)
    net, images, f = LeNet5((1, height, width), 3), torch.randn(batch, 1, height, width), torch.nn.functional
    hidden = images
    for layer in (net.conv1, net.conv2, net.conv3):
        hidden = f.conv2d(hidden, layer.weight, layer.bias, padding=2).relu()
        hidden = hidden if layer is net.conv3 else f.max_pool2d(hidden, 2)
    plain, ours = net.dense2(net.dense1(hidden.permute(0, 2, 3, 1).flatten(1)).relu()), net(images)
    torch.testing.assert_close(ours, plain)
    with torch.no_grad():
        torch.testing.assert_close(net(images), plain)
    gradients = [torch.autograd.grad(out.square().mean(), list(net.parameters())) for out in (ours, plain)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


@given(st.integers(1, 12), st.integers(1, 12), st.sampled_from([3, 5]))
def test_fourier_convolution_equals_the_direct_one(height, width, kernel):
    torch.manual_seed(0)
    layer = FourierConv2d(3, 4, kernel).double()
    images = torch.randn(16, 3, height, width, dtype=torch.float64, requires_grad=True)
    ours, direct = layer(images), torch.nn.Conv2d.forward(layer, images)
    torch.testing.assert_close(ours, direct)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.sin().sum(), [images, *layer.parameters()]) for y in (ours, direct))
    )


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
