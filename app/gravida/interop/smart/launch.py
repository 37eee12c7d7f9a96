"""The EHR launch: https://hl7.org/fhir/smart-app-launch/app-launch.html."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress

from gravida.auth.attempts import Attempt
from gravida.auth.audit import Actor
from gravida.auth.principal import Principal, Role
from gravida.auth.provider import Grant, Metadata, Provider, name_in, printable
from gravida.auth.refusals import SignInRefused
from gravida.interop.cds_hooks.prefetch import QUERIES
from gravida.interop.fhir import elements as e
from gravida.interop.fhir.capability import MEDIA_TYPE
from gravida.interop.fhir.elements import Json
from gravida.interop.smart.chart import add_to_record
from gravida.platform.outbound import Outbound, Unanswered
from gravida.platform.services import Services
from gravida.platform.settings import MB, SmartEhr

# Named one by one, since some EHRs grant no wildcard.
SCOPES = [
    *dict.fromkeys(f"patient/{query.kind}.read" for query in QUERIES.values()),
    "user/Practitioner.read",
]
_REQUIRED_SCOPES = ["launch", "openid", "fhirUser"]
_ID = r"\w[\w.-]{0,254}"  # Wider than FHIR's, as Epic's ids are.


class _Ehr(Provider):
    def __init__(self, listed: SmartEhr, outbound: Outbound, seconds: float) -> None:
        super().__init__(
            listed.name, listed.issuer, listed.client_id, listed.client_secret, outbound, seconds
        )
        self.listed = listed

    def _needs_nonce(self, metadata: Metadata) -> bool:
        """SMART's request has no nonce, so an EHR may ignore ours if it checks PKCE instead.

        With neither, a code that was stolen from another sign-in would work in this one.
        """
        return "S256" not in (metadata.code_challenge_methods_supported or ())

    async def _configuration(self) -> Json:
        smart = await self._get(f"{self.listed.fhir_url}/.well-known/smart-configuration")
        if smart.get("issuer") and smart.get("jwks_uri") and not self._issuer:
            return smart
        # Before SMART 2, only the issuer's own configuration said where its keys are.
        if self._issuer is None:
            raise Unanswered(
                "it publishes no issuer and keys, so GRAVIDA_SMART_EHRS must give its issuer"
            )
        openid = await self._openid_configuration(self._issuer)
        return openid | smart | {name: openid.get(name) for name in ("issuer", "jwks_uri")}

    async def practitioner(self, grant: Grant) -> Actor:
        """Who launched. A patient or a relative can launch from a portal, and is refused."""
        claims = grant.claims
        if "fhirUser" not in claims and not _practitioner_id(claims, self.listed.fhir_url):
            async with self.answering():
                claims = await self.userinfo(grant) | claims
        id = _practitioner_id(claims, self.listed.fhir_url)
        if id is None:
            # The user may be a patient, whose name and id must stay out of the audit trail.
            raise SignInRefused(
                f"Gravida opens only for someone whom {self.title} names as a Practitioner.",
                ehr=self.title,
            )
        reference = f"Practitioner/{id}"
        name = name_in(claims) or await self._name_of(reference, grant) or reference
        return Actor(f"{self.listed.id}/{reference}", name)

    async def _name_of(self, reference: str, grant: Grant) -> str | None:
        headers = {"Authorization": f"Bearer {grant.access_token}", "Accept": MEDIA_TYPE}
        with suppress(Unanswered, TimeoutError):
            async with asyncio.timeout(self._seconds):
                person, _ = await self._outbound.get(
                    f"{self.listed.fhir_url}/{reference}", headers, MB
                )
            for name in e.parts(person, "name"):
                given = name.get("given") if isinstance(name.get("given"), list) else []
                words = " ".join(map(str, [*(given or []), name.get("family") or ""]))
                return printable(name.get("text") or words)
        return None


def _practitioner_id(claims: Json, fhir_url: str) -> str | None:
    """`fhirUser` is relative, or under the EHR's own base. SMART 1 called it `profile`."""
    user = str(claims.get("fhirUser", claims.get("profile")))
    found = re.fullmatch(rf"(?i:{re.escape(fhir_url)}/)?Practitioner/({_ID})", user, re.ASCII)
    return found[1] if found else None


class Launches:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._ehrs = {
            listed.name: _Ehr(listed, services.get(Outbound), services.settings.sign_on_seconds)
            for listed in services.settings.smart_ehrs
        }

    async def begin(self, attempt: Attempt, launch: str) -> str:
        """Where to send the browser."""
        ehr = self._ehr_of(attempt)
        async with ehr.answering():
            metadata = await ehr.discover()
        scope = " ".join(dict.fromkeys([*_REQUIRED_SCOPES, *(ehr.listed.scopes or SCOPES)]))
        return ehr.authorization_url(
            metadata, attempt, scope=scope, launch=launch, aud=ehr.listed.fhir_url
        )

    async def finish(self, attempt: Attempt, callback: Mapping[str, str]) -> Principal:
        """Add the open chart to her record, and give the user as a clinician of that record."""
        ehr = self._ehr_of(attempt)
        grant = await ehr.redeem(attempt, callback)
        user = await ehr.practitioner(grant)
        patient_id = grant.response.get("patient")
        if not (isinstance(patient_id, str) and re.fullmatch(_ID, patient_id, re.ASCII)):
            message = f"{ehr.title} named no patient. Open Gravida from a patient's chart."
            raise SignInRefused(message, user)
        caller = Principal(user.id, user.name, Role.CLINICIAN)
        record_id = await add_to_record(
            self._services, ehr.listed, caller, patient_id, grant.access_token
        )
        return Principal(user.id, user.name, Role.CLINICIAN, only_record=record_id)

    def _ehr_of(self, attempt: Attempt) -> _Ehr:
        if attempt.ehr not in self._ehrs:
            raise SignInRefused("This EHR is no longer listed, so it cannot open Gravida.")
        return self._ehrs[attempt.ehr]
