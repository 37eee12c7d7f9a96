"""The base of every part of a model document."""

from pydantic import BaseModel, ConfigDict


class Part(BaseModel):
    """Documents may come from anywhere, so unknown keys and non-finite numbers are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
