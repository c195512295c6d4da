"""How likely is life? One datum, that it appeared on Earth soon after it could, and how little that settles.

Times are in billions of years, and are round figures for illustration. The selection effect is that of Spiegel and
Turner (2012). Run it to print the answers and write life.png.
"""

import numpy as np

from spinbayes.api import density_panels, highest_density

EMERGED = 0.2  # life had appeared this long after it could
DEADLINE = 1.0  # any later, and there would be no observers yet
LAB_LIMIT = 1e3  # at rates far above this, a laboratory would have seen life arise
LOG_RATES = np.linspace(-8, 4, 4001)  # log10 of the rate λ

# Densities over log λ.
PRIORS = {
    "uniform in λ": lambda rate: rate,
    "uniform in log λ": np.ones_like,
    "uniform in 1/λ": lambda rate: 1 / rate,
}


def likelihood(rate, emerged=EMERGED, deadline=np.inf):
    """The chance of life by `emerged`, given that it came by `deadline`."""
    return np.expm1(-rate * emerged) / np.expm1(-rate * deadline)


def odds(fast, slow, emerged=EMERGED, deadline=np.inf):
    """The posterior odds of a fast rate over a slow one, from even prior odds."""
    return likelihood(fast, emerged, deadline) / likelihood(slow, emerged, deadline)


def posterior(prior, deadline=np.inf):
    """The density on LOG_RATES."""
    rates = 10**LOG_RATES
    density = prior(rates) * np.exp(-rates / LAB_LIMIT) * likelihood(rates, deadline=deadline)
    return density / np.trapezoid(density, LOG_RATES)


if __name__ == "__main__":
    print(f"Life is common (λ = 100) over life is rare (λ = 0.0001): {odds(100, 1e-4):,.0f} to 1.")
    print(f"Allowing for our being here to ask: {odds(100, 1e-4, deadline=DEADLINE):.1f} to 1.")
    densities = {name: posterior(prior, DEADLINE) for name, prior in PRIORS.items()}
    for name, density in densities.items():
        inside = LOG_RATES[highest_density(LOG_RATES, density)]
        print(f"With a prior {name}, 95% of log10 λ lies within [{inside.min():.1f}, {inside.max():.1f}].")
    panels = [(f"prior {name}", LOG_RATES, density) for name, density in densities.items()]
    density_panels(panels, "log10 of the rate λ, per billion years").savefig("life.png", dpi=150)
