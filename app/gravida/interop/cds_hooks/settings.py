"""Which EHRs, FHIR servers and web pages the service trusts. By default, none."""

from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from gravida.interop.settings import BaseUrl
from gravida.settings import GravidaSettings

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def _protected(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme != "https" and not (parts.scheme == "http" and parts.hostname in _LOOPBACK):
        raise ValueError("the address must be https, unless it is on this machine")
    return url


class TrustedEhr(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(pattern=r"^[\w .-]{1,100}$")
    issuer: str = Field(min_length=1)
    jwks_url: Annotated[str, AfterValidator(_protected)] | None = None
    jwks: dict[str, Any] | None = None
    audience: str | None = None
    """What this EHR signs in place of the URL that it calls."""
    tenant: str | None = None
    """Where one issuer signs for many hospitals, the one that is trusted."""

    @model_validator(mode="after")
    def _has_keys(self) -> Self:
        if (self.jwks is None) == (self.jwks_url is None):
            raise ValueError("give either jwks_url or jwks")
        return self


class CdsSettings(GravidaSettings):
    public_url: BaseUrl | None = None
    cds_clients: list[TrustedEhr] = Field(default_factory=list)
    cds_fhir_servers: list[Annotated[BaseUrl, AfterValidator(_protected)]] = Field(
        default_factory=list
    )
    cds_origins: list[BaseUrl] = Field(default_factory=list)
    cds_fetch_seconds: float = Field(3, gt=0)

    @model_validator(mode="after")
    def _clients_can_be_checked(self) -> Self:
        if not self.public_url and any(not client.audience for client in self.cds_clients):
            raise ValueError("GRAVIDA_CDS_CLIENTS needs GRAVIDA_PUBLIC_URL, to check each audience")
        if len({client.name for client in self.cds_clients}) < len(self.cds_clients):
            raise ValueError("each of GRAVIDA_CDS_CLIENTS needs a name of its own")
        return self
