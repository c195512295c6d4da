"""Whether a classifier's confidence can be believed."""

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from spinbayes.figures.style import BLUE, GREY, panels, styled
from spinbayes.intervals import TAILS
from spinbayes.metrics.classification import CALIBRATION_BINS


@styled()
def calibration(confidence: np.ndarray, hits: np.ndarray, uncertainty: np.ndarray) -> Figure:
    """The reliability diagram, and accuracy as the least certain inputs are set aside. All arrays are [input]."""
    figure, (left, right) = panels(1, 2, 7.0, 3.2)
    counts, right_answers, total_confidence = (
        np.histogram(confidence, CALIBRATION_BINS, (0, 1), weights=weights)[0]
        for weights in (None, hits.astype(float), confidence)
    )
    used = counts > 0
    n, k = counts[used], right_answers[used]
    low, high = stats.beta.ppf(np.array(TAILS)[:, None], k + 0.5, n - k + 0.5)  # Jeffreys' interval
    left.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1, label="perfect calibration")
    left.vlines(total_confidence[used] / n, np.minimum(low, k / n), np.maximum(high, k / n), color=BLUE, linewidth=1)
    left.plot(total_confidence[used] / n, k / n, "o", color=BLUE, label="a bin, with its 95% interval")
    left.set(xlabel="confidence", ylabel="accuracy", title="Reliability")
    left.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2, columnspacing=1)

    kept = np.arange(1, len(hits) + 1)
    right.plot(kept / len(hits), hits[np.argsort(uncertainty)].cumsum() / kept, color=BLUE)
    right.set(xlabel="share of inputs kept, most certain first", ylabel="accuracy", title="Accuracy against coverage")
    right.ticklabel_format(useOffset=False)
    return figure
