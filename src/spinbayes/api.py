"""The public Python interface. Every other module may change between releases."""

from spinbayes.bayes.likelihoods import Categorical, Gaussian, Likelihood
from spinbayes.bayes.model import BayesianModel
from spinbayes.bayes.priors import Hierarchical, Laplace, Normal, Prior, ScaleMixture, StudentT
from spinbayes.cli.reopen import load_run
from spinbayes.data.base import Data, Split
from spinbayes.errors import UserError
from spinbayes.figures.densities import density_panels
from spinbayes.intervals import Marginals, highest_density
from spinbayes.methods.base import Method
from spinbayes.methods.ensemble import Ensemble
from spinbayes.methods.map import MAP
from spinbayes.methods.svi import SVI
from spinbayes.bayes.predictive import Predictive

__all__ = [
    "MAP",
    "SVI",
    "BayesianModel",
    "Categorical",
    "Data",
    "Ensemble",
    "Gaussian",
    "Hierarchical",
    "Laplace",
    "Likelihood",
    "Marginals",
    "Method",
    "Normal",
    "Predictive",
    "Prior",
    "ScaleMixture",
    "Split",
    "StudentT",
    "UserError",
    "density_panels",
    "highest_density",
    "load_run",
]
