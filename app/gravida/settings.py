"""Settings, read from GRAVIDA_* variables."""

from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_data_path
from pydantic import BeforeValidator, Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from gravida.errors import Invalid

MB = 1_000_000


class GravidaSettings(BaseSettings):
    """The base of every group of settings."""

    model_config = SettingsConfigDict(
        env_prefix="GRAVIDA_", env_ignore_empty=True, hide_input_in_errors=True
    )

    def __init__(self, **values: Any) -> None:
        """A bad setting is named in one line, without pydantic's dump of what was given."""
        try:
            super().__init__(**values)
        except ValidationError as error:
            fault = error.errors()[0]
            name, *within = fault["loc"] or [""]
            parts = [f"GRAVIDA_{name}".upper()] if name else []
            parts += [f"item {key + 1}" if isinstance(key, int) else key for key in within]
            raise Invalid(": ".join([*parts, fault["msg"].removeprefix("Value error, ")])) from None
        except SettingsError as error:
            name = str(error).split('"')[1].upper()
            raise Invalid(f"GRAVIDA_{name}: the value is not valid JSON") from None


class Settings(GravidaSettings):
    home: Path = Field(default_factory=lambda: user_data_path("gravida"))
    database_url: str | None = Field(None, repr=False)
    guideline: str = "ada"
    screen_threshold: Annotated[Literal[130, 135, 140], BeforeValidator(int)] = 140
    max_batch_rows: int = Field(10_000, ge=1)
    max_body_bytes: int = Field(20 * MB, ge=MB)
    max_upload_bytes: int = Field(100 * MB, ge=MB)
    max_requests: int = Field(1000, ge=1)

    @property
    def sqlite_path(self) -> Path:
        return self.home.expanduser() / "gravida.db"
