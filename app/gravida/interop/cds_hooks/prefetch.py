"""The data that the service asks for, and what it does when some does not come."""

import asyncio
import logging
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote, unquote, urljoin

from gravida.clinical import loinc
from gravida.clinical.answer import Notice
from gravida.clinical.diagnosis_codes import OwnCodes
from gravida.interop.cds_hooks.wire import Call
from gravida.interop.fhir import elements as e
from gravida.interop.fhir.capability import MEDIA_TYPE
from gravida.interop.fhir.chart import RESULTS_PARTIAL, RESULTS_UNKNOWN, Chart
from gravida.interop.fhir.elements import Json
from gravida.platform.errors import GravidaError, Malformed
from gravida.platform.outbound import Outbound, Unanswered
from gravida.platform.settings import Settings

TOKEN = "{{context.patientId}}"
MAX_PAGES = 20

logger = logging.getLogger("gravida")


class PreconditionFailed(GravidaError):
    status = 412


class Query(NamedTuple):
    kind: str
    template: str
    what: str
    essential: bool = False
    optional: bool = False
    """It only adds to another search, so no notice is given if it is not sent."""


def _observations(codes: list[str]) -> str:
    return f"Observation?patient={TOKEN}&code={','.join(codes)}&_sort=-date&_count=200"


# Vital signs are many. Asked for apart, they cannot push a laboratory result off the first page.
_VITALS = (
    *("height", "weight", loinc.USUAL_WEIGHT, "bmi", "waist"),
    *("systolic_bp", "diastolic_bp", loinc.URINE_GLUCOSE),
)
_VITAL_CODES = [code for code, meaning in loinc.LOINC.items() if meaning.field in _VITALS]
_OTHER_CODES = [
    code
    for code in (*loinc.LOINC, *loinc.UNUSED_GLUCOSE, *loinc.ORDER_LOADS)
    if code not in _VITAL_CODES
]
# Epic gives only active Conditions unless it is asked for others. Asking leaves out those with
# no status, which a visit's diagnoses need not have.
_STATUSES = "active,recurrence,relapse,inactive,remission,resolved"
_CONDITIONS = f"Condition?patient={TOKEN}"
QUERIES = {
    "patient": Query("Patient", f"Patient/{TOKEN}", "age and sex", essential=True),
    "observations": Query("Observation", _observations(_OTHER_CODES), "results", essential=True),
    "vitals": Query(
        "Observation", _observations([*_VITAL_CODES, *loinc.PRESSURE_PANELS]), "vital signs"
    ),
    "conditions": Query(
        "Condition", f"{_CONDITIONS}&clinical-status={_STATUSES}&_count=200", "diagnoses"
    ),
    "visitDiagnoses": Query(
        "Condition",
        f"{_CONDITIONS}&category=encounter-diagnosis&_count=200",
        "diagnoses at visits",
        optional=True,
    ),
    "procedures": Query(
        "Procedure", f"Procedure?patient={TOKEN}&_count=200", "procedures", optional=True
    ),
    "familyHistory": Query(
        "FamilyMemberHistory", f"FamilyMemberHistory?patient={TOKEN}", "family history"
    ),
}


@dataclass
class Gathered:
    """A record, and how each query stands that has not been answered in full."""

    record: Chart = field(default_factory=Chart)
    absent: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)
    more: list[tuple[str, str]] = field(default_factory=list)
    """Keys, each with the address of its next page."""
    bytes_fetched: int = 0

    def lacking(self) -> list[str]:
        """The essential queries that nobody has answered."""
        return [key for key, query in QUERIES.items() if key in self.absent and query.essential]

    def notices(self) -> list[Notice]:
        notices: list[Notice] = []
        paged = {key for key, _ in self.more}
        for key, query in QUERIES.items():
            results = key == "observations"
            if key == "vitals" and key in self.absent and self.record.of("Observation"):
                continue  # One search may have brought both, and the risk names what it lacks.
            if key in self.failed or (key in self.absent and not query.optional):
                text = f"The EHR did not supply her {query.what}: this is unknown, and not none."
                notices.append({"code": RESULTS_UNKNOWN if results else "not_sent", "text": text})
            elif key in paged:
                text = f"The EHR sent only some of her {query.what}: more pages were not read."
                notices.append({"code": RESULTS_PARTIAL if results else "not_sent", "text": text})
        return notices


def _next_page(bundle: Json) -> str | None:
    links = (link for link in e.parts(bundle, "link") if link.get("relation") == "next")
    return next((str(link.get("url")) for link in links), None)


def _resources(value: Json) -> list[Json]:
    if value.get("resourceType") != "Bundle":
        return [value]
    return [e.part(entry, "resource") for entry in e.parts(value, "entry")]


def _has_failed(value: Json) -> bool:
    """An empty search may hold an OperationOutcome that only warns. That is no failure."""
    return value.get("resourceType") == "OperationOutcome" or any(
        issue.get("severity") in ("error", "fatal")
        for resource in _resources(value)
        if resource.get("resourceType") == "OperationOutcome"
        for issue in e.parts(resource, "issue")
    )


def _answers(key: str, value: Json | None) -> list[str]:
    """The queries that a value answers. Keys are typed by hand in some EHRs, so content counts."""
    kinds = {e.text(resource, "resourceType") for resource in _resources(value or {})}
    if key in QUERIES:
        own = QUERIES[key].kind
        return [key, *(name for name, query in QUERIES.items() if query.kind in kinds - {own})]
    if by_content := [name for name, query in QUERIES.items() if query.kind in kinds]:
        return by_content
    links = (e.text(link, "url") or "" for link in e.parts(value or {}, "link"))
    hints = [key.lower(), *(link.partition("?")[0].rpartition("/")[2].lower() for link in links)]
    return [
        name
        for name, query in QUERIES.items()
        if any(hint.removesuffix("s").endswith(query.kind.lower()) for hint in hints)
    ]


def from_prefetch(call: Call, own_codes: OwnCodes | None = None) -> Gathered:
    gathered = Gathered(Chart(own_codes), absent=set(QUERIES))
    unplaced: list[bool] = []
    for key, value in (call.prefetch or {}).items():
        if value is not None and not e.text(value, "resourceType"):
            message = "Each prefetch value must be a FHIR resource, or null."
            raise Malformed(message, field="prefetch")
        answers = _answers(key, value)
        failed = value is not None and _has_failed(value)
        gathered.absent.difference_update(answers)
        gathered.failed.update(answers if failed else ())
        if value is not None:
            gathered.record.add(value)
            if url := _next_page(value):
                gathered.more += [(name, url) for name in answers[:1]]
        kinds = {e.text(resource, "resourceType") for resource in _resources(value or {})}
        if not answers and kinds <= {None, "OperationOutcome"}:
            unplaced.append(failed)
    # An empty or failed value under a key of the EHR's own may answer any search that is missing.
    searches = [key for key in QUERIES if key in gathered.absent and key != "patient"]
    searches = [key for key in searches if not QUERIES[key].optional]
    if unplaced:
        gathered.absent.difference_update(searches)
        gathered.failed.update(searches if any(unplaced) else ())
    return gathered


async def complete(
    gathered: Gathered, call: Call, settings: Settings, outbound: Outbound, max_bytes: int
) -> None:
    """Fetch what is missing, if the server is listed. Raises 412 if an essential part stays so."""
    base = (call.fhir_server or "").rstrip("/")
    if call.fhir_authorization and base in settings.cds_fhir_servers:
        token, patient_id = call.fhir_authorization.access_token, call.context.patient_id
        seconds = settings.cds_fetch_seconds
        await fetch(gathered, base, token, patient_id, outbound, seconds, max_bytes)
    if lacking := gathered.lacking():
        raise PreconditionFailed(
            f"The prefetch lacks {' and '.join(lacking)}, which could not be fetched. Send each "
            "template of GET /cds-services, with null where a search finds nothing.",
            field="prefetch",
        )


async def fetch(
    gathered: Gathered,
    base: str,
    access_token: str,
    patient_id: str,
    outbound: Outbound,
    seconds: float,
    max_bytes: int,
) -> None:
    """Ask a listed FHIR server for whatever `gathered` does not yet hold."""
    headers = {"Authorization": f"Bearer {access_token}", "Accept": MEDIA_TYPE}

    async def follow(key: str, url: str) -> None:
        for _ in range(MAX_PAGES):
            if not _is_under(base, url):
                raise Unanswered("its next page is on another server")
            page, size = await outbound.get(url, headers, max_bytes - gathered.bytes_fetched)
            gathered.bytes_fetched += size
            if _has_failed(page) or page.get("resourceType") not in ("Bundle", "Patient"):
                raise Unanswered("it reported an error")
            gathered.record.add(page)
            if (key, url) in gathered.more:
                gathered.more.remove((key, url))
            else:
                gathered.absent.discard(key)
                gathered.failed.discard(key)
            if (link := _next_page(page)) is None:
                return
            url = urljoin(url, link)
            gathered.more.append((key, url))

    async def attempt(key: str, url: str) -> None:
        try:
            async with asyncio.timeout(seconds):
                await follow(key, url)
        except (Unanswered, TimeoutError, ValueError) as error:
            why = str(error) if isinstance(error, Unanswered) else type(error).__name__
            logger.warning("The FHIR server gave no more for %s: %s.", key, why)

    id = quote(patient_id, safe="")
    wanted = gathered.more + [
        (key, f"{base}/{QUERIES[key].template.replace(TOKEN, id)}")
        for key in gathered.absent | gathered.failed
    ]
    await asyncio.gather(*(attempt(key, url) for key, url in wanted))


def _is_under(base: str, url: str) -> bool:
    """The EHR's token goes nowhere but to the listed server."""
    path = unquote(url.removeprefix(base).partition("?")[0]).replace("\\", "/")
    return url.startswith((f"{base}/", f"{base}?")) and ".." not in path.split("/")
