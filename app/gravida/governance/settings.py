from pydantic import Field

from gravida.settings import GravidaSettings


class RetentionSettings(GravidaSettings):
    retention_days: int | None = Field(None, ge=1, le=36_500)
    """Patient data older than this is deleted. By default, none ever is."""
