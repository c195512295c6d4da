"""The peers that run on torch, each used as its own documentation shows, and a deterministic LeNet-5."""

import pyro
import pyro.distributions as dist
import torch
from bayesian_torch import layers as bayesian
from pyro.infer.autoguide import AutoNormal
from pyro.nn import PyroModule, PyroSample
from pyro.nn.module import to_pyro_module_
from torch import nn
from workers import median_seconds, serve

N_DATA = 20_000
pyro.enable_validation(False)
torch.set_flush_denormal(True)
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def timed(action, repeats, warm_up=2):
    """A GPU works behind Python's back, so it is waited for, but only once in ten calls."""
    if DEVICE.type == "cpu":
        return median_seconds(action, repeats, warm_up)

    def ten_calls():
        for _ in range(10):
            action()
        torch.cuda.synchronize()

    return median_seconds(ten_calls, max(3, repeats // 10), 1) / 10


def spins(count, size):
    return torch.randn(count, 1, size, size, device=DEVICE).sign()


def lenet(size, convolution=nn.Conv2d, dense=nn.Linear):
    layers = [convolution(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [convolution(6, 16, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [convolution(16, 120, 5, padding=2), nn.ReLU(), nn.Flatten()]
    return nn.Sequential(*layers, dense(120 * (size // 4) ** 2, 84), nn.ReLU(), dense(84, 2)).to(DEVICE)


def with_adam(net, penalty):
    optimiser = torch.optim.Adam(net.parameters(), fused=True)

    def train_step(images, labels):
        optimiser.zero_grad()
        (nn.functional.cross_entropy(net(images), labels) + penalty()).backward()
        optimiser.step()

    return train_step, net


def bayesian_torch(size, convolution, dense):
    net = lenet(size, convolution, dense)
    random_layers = [layer for layer in net if hasattr(layer, "kl_loss")]
    for layer in random_layers:
        layer.dnn_to_bnn_flag = True  # the KL is taken once, by kl_loss
    return with_adam(net, lambda: sum(layer.kl_loss() for layer in random_layers) / N_DATA)


def auto_normal(size):
    pyro.clear_param_store()
    net = lenet(size)
    to_pyro_module_(net)
    for layer in net.modules():
        for name, value in list(layer.named_parameters(recurse=False)):
            assert isinstance(layer, PyroModule)
            prior = dist.Normal(value.new_zeros(()), 0.05).expand(value.shape).to_event(value.ndim)
            setattr(layer, name, PyroSample(prior))

    def model(images, labels=None):
        logits = net(images)
        with pyro.plate("data", N_DATA, subsample=images):
            pyro.sample("labels", dist.Categorical(logits=logits), obs=labels)

    guide = AutoNormal(model, init_scale=0.01)
    svi = pyro.infer.SVI(model, guide, pyro.optim.Adam({"fused": True}), pyro.infer.TraceMeanField_ELBO())

    def forward(images):
        return pyro.poutine.replay(net, pyro.poutine.trace(guide).get_trace(images))(images)

    svi.step(spins(2, size), torch.arange(2, device=DEVICE))  # the guide is built at its first call
    return svi.step, forward


VARIANTS = {
    "flipout": lambda size: bayesian_torch(size, bayesian.Conv2dFlipout, bayesian.LinearFlipout),
    "plain": lambda size: bayesian_torch(size, bayesian.Conv2dReparameterization, bayesian.LinearReparameterization),
    "pyro": auto_normal,
    "deterministic": lambda size: with_adam(lenet(size), lambda: 0),
}


def step(size, batch, steps, variant):
    train_step, _ = VARIANTS[variant](size)
    images, labels = spins(batch, size), torch.arange(batch, device=DEVICE) % 2
    return timed(lambda: train_step(images, labels), steps)


@torch.no_grad()
def predict(size, images, draws, variant):
    """Seconds for each image under each draw, at the better of two batch sizes."""
    _, forward = VARIANTS[variant](size)
    batches = [spins(batch, size) for batch in (128, min(images, 512))]
    return min(timed(lambda x=x: forward(x), 3, 1) / len(x) for x in batches)


def gigaflops():
    matrix = torch.randn(2000, 2000, device=DEVICE)
    return 16 / timed(lambda: matrix @ matrix, 5)


serve(step, predict, gigaflops)
