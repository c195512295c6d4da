from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from spinbayes.kernels.conv_pool import conv_pool_relu
from spinbayes.kernels.dense import moments
from spinbayes.kernels.matmul import multiply_into
from spinbayes.nets.block import ConvBlock
from spinbayes.nets.fourier import FourierConv2d
from spinbayes.nets.lenet5 import LeNet5
from spinbayes.nets.periodic import Periodic


def assert_same_function(ours, plain, leaves):
    upstream = torch.randn_like(plain)
    for found, expected in zip(*([y, *torch.autograd.grad(y, leaves, upstream)] for y in (ours, plain)), strict=True):
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-5 * expected.abs().max().item())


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


@given(*[st.integers(1, 32)] * 2, *[st.integers(16, 40)] * 3, st.sampled_from([3, 5]), st.booleans())
def test_fourier_convolution_equals_the_direct_one(height, width, batch, n_in, n_out, kernel, rectified):
    torch.manual_seed(0)
    layer, images = FourierConv2d(n_in, n_out, kernel), torch.randn(batch, n_in, height, width, requires_grad=True)
    ours, plain = layer(images, rectified), torch.nn.Conv2d.forward(layer, images)
    if rectified:
        torch.testing.assert_close(ours, plain.relu())
        plain = plain * (ours > 0)  # within rounding of zero, either slope is right
    assert_same_function(ours, plain, [images, *layer.parameters()])


@given(st.integers(2, 13), st.integers(2, 13), st.integers(1, 9), st.integers(1, 35), st.booleans())
def test_fused_block_equals_convolution_pooling_and_relu(height, width, n_in, n_out, tied):
    torch.manual_seed(0)
    shapes, f = [(3, n_in, height, width), (n_out, n_in, 5, 5), (n_out,)], torch.nn.functional
    # Small whole numbers tie within a window, as spins do, and the same pixel must win.
    leaves = [(torch.randn(shape).round() if tied else torch.randn(shape)).requires_grad_() for shape in shapes]
    assert_same_function(conv_pool_relu(*leaves), f.max_pool2d(f.conv2d(*leaves, padding=2), 2).relu(), leaves)


@given(st.integers(2, 9), st.integers(1, 7), st.integers(1, 20), st.sampled_from([1, 3, 16, 19]))
def test_block_can_give_each_input_its_own_kernel(side, n_in, n_out, batch):
    torch.manual_seed(0)
    block, f = ConvBlock(n_in, n_out), torch.nn.functional
    images, kernels = (torch.randn(batch, *s, requires_grad=True) for s in [(n_in, side, 6), block.weight.shape])
    pixels = torch.stack([f.conv2d(*own, block.bias, padding=2) for own in zip(images, kernels, strict=True)])
    plain = f.max_pool2d(pixels, 2).relu()
    assert_same_function(block.with_kernel(images, kernels), plain, [images, kernels, block.bias])


@pytest.mark.parametrize("threads", [1, 3, 40])
def test_lenet_is_the_same_however_its_work_is_shared_out(threads, request):
    torch.manual_seed(0)
    net, images = LeNet5((1, 4, 4), 3), torch.randn(17, 1, 4, 4)
    usual = net(images)
    usual = [usual, *torch.autograd.grad(usual.square().sum(), list(net.parameters()))]
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(threads)
    found = net(images)
    torch.testing.assert_close([found, *torch.autograd.grad(found.square().sum(), list(net.parameters()))], usual)


def test_fused_block_does_not_hide_a_diverged_weight():
    kernel = torch.ones(2, 1, 5, 5)
    kernel[0, 0, 0, 0] = torch.nan
    pooled = conv_pool_relu(torch.ones(1, 1, 4, 4), kernel, torch.zeros(2))
    assert pooled[:, 0].isnan().all() and pooled[:, 1].isfinite().all()


@given(
    st.integers(1, 20), st.integers(1, 40), st.integers(16, 100), st.permutations(range(5)), st.permutations(range(4))
)
def test_matrix_product_equals_torchs_in_any_layout(rows, inner, columns, left_order, order):
    torch.manual_seed(0)
    left = torch.empty_permuted((2, 1, 3, rows, inner), left_order).normal_()
    right, out = (torch.empty_permuted((2, 2, 3, n, columns), (*order, 4)).normal_() for n in (inner, rows))
    multiply_into(out, left, right)
    torch.testing.assert_close(out, left @ right)


@given(st.integers(16, 40), st.integers(60, 4_000), st.integers(1, 20), st.booleans())
def test_dense_moments_equal_torchs(batch, features, n_out, with_scale):
    torch.manual_seed(0)
    inputs, *kernels = (torch.rand(n, features).sub(0.3).requires_grad_() for n in (batch, *[n_out] * (1 + with_scale)))
    plain = [inputs**power @ kernel.T**power for power, kernel in enumerate(kernels, 1)]
    passed = torch.rand(len(kernels), batch, n_out) < 0.6  # as by a ReLU
    assert_same_function(
        passed * torch.stack(moments(inputs, *kernels)), passed * torch.stack(plain), [inputs, *kernels]
    )


def test_tuned_layers_refuse_inputs_of_the_wrong_shape():
    with pytest.raises(ValueError, match="does not fit"):
        LeNet5((1, 8, 8), 2)(torch.ones(16, 3, 8, 8))
    with pytest.raises(ValueError, match="does not fit"):
        LeNet5((1, 8, 8), 2)(torch.ones(16, 1, 4, 4))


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
