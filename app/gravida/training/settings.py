from pydantic import Field

from gravida.settings import GravidaSettings


class WorkerSettings(GravidaSettings):
    worker_timeout: float = Field(15, ge=2)
    """Seconds without a heartbeat, after which another worker takes a job over."""
    worker_niceness: int = Field(19, ge=0, le=19)
