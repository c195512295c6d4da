"""Refuses impossible settings before any work is done."""

from typing import Annotated, Any, Literal

from omegaconf import DictConfig, OmegaConf
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from spinbayes.cli.config.build import options_of
from spinbayes.errors import UserError

Seed = Annotated[int, Field(ge=0, lt=2**32, strict=True)]


class _Draws(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")
    train: Annotated[int, Field(gt=0, le=1_000)]
    predict: Annotated[int, Field(gt=0, le=100_000)]
    check: PositiveInt = Field(alias="validate")


class _General(BaseModel):
    model_config = ConfigDict(strict=True)
    seed: Seed
    threads: Annotated[int, Field(gt=0, le=1_024)] | None
    random_biases: bool
    kernels: bool


class _Trainer(BaseModel):
    model_config = ConfigDict(strict=True)
    max_steps: Annotated[int, Field(ge=-1)]
    max_epochs: PositiveInt | None
    val_check_interval: PositiveInt
    log_every_n_steps: PositiveInt
    check_val_every_n_epoch: PositiveInt | None
    limit_val_batches: NonNegativeInt | None
    accelerator: str
    devices: int | str | list[int]
    strategy: Literal["auto", "ddp", "ddp_find_unused_parameters_true", "ddp_find_unused_parameters_false"]
    precision: int | str | None
    gradient_clip_val: NonNegativeFloat | None
    num_sanity_val_steps: Annotated[int, Field(ge=-1)] | None
    inference_mode: bool
    enable_checkpointing: bool | None
    enable_progress_bar: bool | None
    enable_model_summary: bool | None


def check_settings(config: DictConfig) -> None:
    """Checks the options that belong to no class of ours; each class checks its own."""
    plain: Any = OmegaConf.to_container(config)
    for key, schema in {"": _General, "mc": _Draws, "trainer": _Trainer}.items():
        with options_of(key):
            schema.model_validate(plain.get(key) if key else plain)  # type: ignore[attr-defined]
    if config.trainer.max_steps == 0 or (config.trainer.max_steps == -1 and config.trainer.max_epochs is None):
        raise UserError(f"trainer.max_steps={config.trainer.max_steps}: give a positive number, or trainer.max_epochs")
