from pydantic import Field

from gravida.settings import GravidaSettings


class ConsoleSettings(GravidaSettings):
    session_idle_minutes: float = Field(30, gt=0, le=1440)
    session_hours: float = Field(12, gt=0, le=720)
