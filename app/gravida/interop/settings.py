"""What a site declares about the records that its EHR sends, over FHIR or CDS Hooks."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, StringConstraints

from gravida.interop.observed import Defaults
from gravida.settings import GravidaSettings

BaseUrl = Annotated[
    str,
    StringConstraints(pattern=r"^https?://[^\s/?#@]+(/[^\s?#]*)?$"),
    AfterValidator(lambda url: url.rstrip("/")),
]


class EhrSettings(GravidaSettings):
    public_url: BaseUrl | None = None
    ehr_load: Annotated[Literal[75, 100], BeforeValidator(int)] | None = None
    ehr_pregnant: bool | None = None
    ehr_preliminary: bool = False

    @property
    def defaults(self) -> Defaults:
        return Defaults(self.ehr_load, self.ehr_pregnant, self.ehr_preliminary)
