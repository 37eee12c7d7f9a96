from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field, IPvAnyNetwork
from pydantic_settings import NoDecode

from gravida.settings import MB, GravidaSettings


def _listed(text: object) -> object:
    return text.replace(",", " ").split() if isinstance(text, str) else text


class Hl7Settings(GravidaSettings):
    mllp_port: int | None = Field(None, ge=1, le=65535)
    mllp_host: str = "127.0.0.1"
    mllp_allow: Annotated[list[IPvAnyNetwork], NoDecode, BeforeValidator(_listed)] = Field([])
    mllp_tls_cert: Path | None = None
    mllp_tls_key: Path | None = None
    mllp_client_ca: Path | None = None
    mllp_max_frame_bytes: int = Field(10 * MB, ge=1000)
    mllp_max_connections: int = Field(256, ge=1)
    mllp_idle_timeout: float = Field(3600, gt=0)
    mllp_frame_timeout: float = Field(30, gt=0)
    hl7_destination_ca: Path | None = None
    hl7_destination_cert: Path | None = None
    hl7_destination_timeout: float = Field(30, gt=0)
    hl7_retry_seconds: float = Field(30, gt=0)
