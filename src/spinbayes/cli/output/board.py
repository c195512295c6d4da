"""What a run shows in TensorBoard, beyond the scalars that a method logs itself."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities import rank_zero_only
from omegaconf import DictConfig, OmegaConf
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb

from spinbayes.errors import UserError
from spinbayes.figures.weights import LayerPosterior
from spinbayes.tasks.results import Results


def _as_text(value: object) -> str:
    """A path may hold bytes that are no characters in this locale, which TensorBoard cannot take."""
    return str(value).encode(errors="surrogateescape").decode(errors="replace")


class Board(TensorBoardLogger):
    """Writes its events straight into the run folder."""

    def __init__(self, folder: Path) -> None:
        if _as_text(folder) != str(folder):
            raise UserError(f"this locale cannot spell {folder}. Choose another run_dir, or set PYTHONUTF8=1.")
        super().__init__(folder, name="", version="", default_hp_metric=False)

    def save(self) -> None:
        """Lightning would write an empty hparams.yaml here."""

    @rank_zero_only
    def log_config(self, config: DictConfig) -> None:
        """Only this run's values. Without a schema, the HParams tab takes its columns and metrics from all runs."""
        plain: Any = OmegaConf.to_container(config)
        choices = plain.pop("choices")
        plain.pop("derived")
        flat = pd.json_normalize(plain).to_dict("records")[0] | choices
        values = {
            str(key): value if isinstance(value, bool | int | float) else _as_text(value)
            for key, value in flat.items()
            if not str(key).endswith("_")
        }
        self._add(hparams_pb(values, trial_id=self.log_dir), 0)

    def log_layers(self, layers: list[LayerPosterior], step: int) -> None:
        for layer in layers:
            for name, values in {"mean": layer.mean, "sd": layer.sd}.items():
                if np.isfinite(values).all():
                    self.experiment.add_histogram(f"posterior_{name}/{layer.name}", values, step, bins=64)

    def log_results(self, results: Results, step: int) -> None:
        numbers = {name: value for name, value in results.metrics.items() if not isinstance(value, str)}
        self.log_metrics({name: value for name, value in numbers.items() if np.isfinite(value)}, step)
        for name in results.metrics.keys() - numbers.keys():
            self.experiment.add_text(name, results.metrics[name], step)
        for name, png in results.figures.items():
            image = Summary.Image(encoded_image_string=png)
            self._add(Summary(value=[Summary.Value(tag=f"figures/{name}", image=image)]), step)

    def _add(self, summary: Summary, step: int) -> None:
        self.experiment.file_writer.add_summary(summary, step)
