"""One patient's record, gathered from Bundles and resources in any order."""

import re
from collections.abc import Iterator
from datetime import date
from typing import Literal, NamedTuple
from urllib.parse import unquote

from gravida.assessments.cases import Case
from gravida.assessments.entries import Origin
from gravida.clinical.answer import Notice
from gravida.clinical.diagnosis_codes import OwnCodes, without_repeated_ends
from gravida.clinical.facts import Denial
from gravida.clinical.observation import (
    Condition,
    Defaults,
    Identifier,
    Observation,
    Person,
    identifier_kind,
)
from gravida.clinical.patient import check_value
from gravida.clinical.submission import Submission
from gravida.interop.fhir import elements as e
from gravida.interop.fhir.conditions import READERS, denied_by
from gravida.interop.fhir.elements import Json
from gravida.interop.fhir.observations import panel_load, read_observation
from gravida.platform.errors import Invalid, TooLarge
from gravida.platform.services import Services
from gravida.records.filing import Arrival
from gravida.records.identity import PatientId

MAX_RESOURCES = 100_000
MAX_NESTING = 8
MAX_IDENTIFIERS = 20
RESULTS_PARTIAL = "results_partial"
RESULTS_UNKNOWN = "results_unknown"
READ = ("Observation", *READERS)

_SEXES: dict[str | None, Literal["female", "male"]] = {
    "female": "female",
    "F": "female",
    "248152002": "female",
    "male": "male",
    "M": "male",
    "248153007": "male",
}
_BY_NUMBER = "Patient?identifier="
_SEX_EXTENSIONS = ("us-core-birthsex", "us-core-sex", "us-core-individual-sex")
_ETHNICITY_EXTENSIONS = ("us-core-ethnicity", "EthnicCategory", "us-core-race")
_NATIONAL_SYSTEM = re.compile(
    r"^http://hl7\.org/fhir/sid/|/nhs-number$|^urn:oid:2\.16\.840\.1\.113883\.4\.(?:1|3\.\d+)$"
)
"""Social security, Medicare, passport, licence and NHS numbers, which often come with no type."""
_OTHER_SUBJECT = re.compile(r"(?:^|/)(?:Group|Device|Location|Practitioner|Organization)/")


class MixedPatients(Invalid):
    def __init__(self) -> None:
        super().__init__(
            "The resources are about more than one patient, or not about the one who is named. "
            "Send one patient's record.",
            field="subject",
        )


class Entry(NamedTuple):
    resource: Json
    url: str | None
    container: str | None = None
    """The source of the report that contains it. Its id means nothing outside that."""

    @property
    def source(self) -> str:
        """A reference to the resource, as its sender would know it."""
        if self.url and self.url.startswith("urn:"):
            return self.url
        kind, id = self.resource["resourceType"], e.text(self.resource, "id")
        if self.container and id:
            return f"{self.container}#{id}"
        return f"{kind}/{id}" if id else self.url or kind


class Chart:
    def __init__(self, own_codes: OwnCodes | None = None) -> None:
        self._own_codes = own_codes or {}
        self.entries: dict[str, list[Entry]] = {}
        """By type of resource."""
        self._count = self._untyped = 0
        self._deleted: set[str] = set()
        self._pages: dict[str | None, set[str]] = {"self": set(), "next": set()}

    def add(
        self, resource: Json, url: str | None = None, depth: int = 0, container: str | None = None
    ) -> None:
        kind = resource.get("resourceType")
        if type(kind) is not str or not kind[:1].isupper():
            self._untyped += bool(resource)
            return
        self._count += 1
        if self._count > MAX_RESOURCES or depth > MAX_NESTING:
            limits = f"{MAX_RESOURCES:,} resources, in Bundles nested {MAX_NESTING} deep"
            raise TooLarge(f"A record holds at most {limits}: send less.")
        if kind == "Bundle":
            for link in e.parts(resource, "link"):
                if (relation := e.text(link, "relation")) in self._pages:
                    self._pages[relation].add(str(link.get("url")))
            entries = e.parts(resource, "entry")
            for entry in _present(entries) if resource.get("type") == "history" else entries:
                self._untyped += "resourceType" in entry  # It is a resource in an entry's place.
                if e.part(entry, "request").get("method") == "DELETE":
                    self._deleted.add(_name_in(entry))
                self.add(e.part(entry, "resource"), e.text(entry, "fullUrl"), depth + 1)
            return
        added = Entry(resource, url, container)
        self.entries.setdefault(kind, []).append(added)
        if kind == "DiagnosticReport":
            status = resource.get("status")
            void = {"status": status} if status == "entered-in-error" else {}
            for contained in e.parts(resource, "contained"):
                if contained.get("resourceType") == "Observation":
                    self.add(contained | void, None, depth + 1, added.source)

    def of(self, kind: str) -> list[Entry]:
        return self.entries.get(kind, [])

    @property
    def patient(self) -> Json:
        return next((entry.resource for entry in self.of("Patient")), {})

    @property
    def has_died(self) -> bool:
        return bool(_died(self.patient))

    @property
    def is_said_to_live(self) -> bool:
        return _died(self.patient) is False

    @property
    def lacks_a_page(self) -> bool:
        return not self._pages["next"] <= self._pages["self"]

    @property
    def is_large(self) -> bool:
        return self._count > 200

    def identify(self, expected: str | None = None) -> tuple[str | None, str | None]:
        """Her id and a reference to her, where the record has them. Refuses mixed patients."""
        patients = self.of("Patient")
        subjects = self._subjects()
        numbered = any(reference.startswith(_BY_NUMBER) for reference in subjects)
        if not patients and expected is None and (numbered or not subjects):
            message = "The Bundle holds no Patient: add her, with her birth date."
            raise Invalid(message, field="entry")
        ids = {e.text(one.resource, "id") or e.last_name(one.url or "") for one in patients}
        if len(ids) > 1 or (len(patients) > 1 and not all(ids)):
            raise MixedPatients
        id = next(iter(ids), None) or expected or next(map(e.last_name, subjects), None)
        urls = {one.url for one in patients if one.url}
        names = {id, *map(e.last_name, urls)}
        homes = {url.rpartition("/Patient/")[0] for url in urls if url.startswith("http")}
        if expected not in (None, id):
            raise MixedPatients
        numbers = {
            f"{_BY_NUMBER}{system}{e.text(one, 'value')}"
            for one in e.parts(self.patient, "identifier")
            for system in (f"{e.text(one, 'system')}|", "|", "")
        }
        for reference in subjects:
            if reference.startswith(_BY_NUMBER):
                if patients and unquote(reference) not in numbers and reference not in numbers:
                    raise MixedPatients
            elif e.last_name(reference) not in names or (
                homes
                and reference.startswith("http")
                and reference.rpartition("/Patient/")[0] not in homes
            ):
                raise MixedPatients
        if patients and patients[0].source != "Patient":
            return id, patients[0].source
        return id, next(iter(subjects), None)

    def _subjects(self) -> dict[str, None]:
        """Each distinct reference to a patient, in the order met."""
        found: dict[str, None] = {}
        for kind, entries in self.entries.items():
            for resource, _, _ in entries:
                subject = e.part(resource, "subject") or e.part(resource, "patient")
                reference = e.text(subject, "reference")
                if reference is None:
                    if kind in READ and (named := e.part(subject, "identifier")):
                        system, value = e.text(named, "system") or "", e.text(named, "value")
                        found[f"{_BY_NUMBER}{system}|{value}"] = None
                elif reference not in found and (
                    not _OTHER_SUBJECT.search(reference)
                    if kind in READ
                    else "Patient/" in reference
                ):
                    found[reference] = None
        return found

    def read(self, id: str | None) -> tuple[Person, list[Observation]]:
        loads = dict(self._loads())
        observed = [
            value
            for entry in self._hers("Observation")
            for value in read_observation(entry.resource, entry.source, loads)
        ]
        facts = [
            fact
            for kind, read in READERS.items()
            for entry in self._hers(kind)
            for fact in read(entry.resource, entry.source, self._own_codes)
        ]
        if ethnicity := _ethnicity(self.patient):
            observed.append(
                Observation("ethnicity", ethnicity, source=self.of("Patient")[0].source)
            )
        observed += [fact for fact in facts if isinstance(fact, Observation)]
        conditions = [fact for fact in facts if isinstance(fact, Condition)]
        standing = without_repeated_ends([one for one in conditions if not one.refuted])
        born = e.text(self.patient, "birthDate")
        person = Person(
            id,
            _sex(self.patient),
            e.day(born, latest=True),
            standing + [one for one in conditions if one.refuted],
            not e.is_partial(born or ""),
            _identifiers(self.patient),
            _name(self.patient),
            _died(self.patient),
        )
        return person, observed

    def to_case(
        self,
        id: str | None,
        origin: Origin,
        services: Services,
        as_of: date | None = None,
        owner_id: str | None = None,
    ) -> Case:
        """Her FHIR id belongs to `owner_id`, by default the caller. A bad id is refused."""
        if id is not None:
            check_value("patient_id", id)
        settings, clock = services.settings, services.clock
        defaults = Defaults(settings.ehr_load, settings.ehr_pregnant, settings.ehr_preliminary)
        at = clock.start_of(as_of) if as_of else clock.local(clock.now())
        submission = Submission(*self.read(id), at, origin.source, defaults)
        sender_id = owner_id or origin.caller.id
        patient_id = PatientId.of_fhir(id, sender_id) if id else None
        arrival = Arrival(submission, patient_id, sender_id, denied=self._denials())
        return Case(arrival, as_of, notices=self._notices())

    def _denials(self) -> set[Denial]:
        denials = set(map(Denial, self._deleted))
        for entry in self._hers("Condition"):
            denials.update(denied_by(entry.resource, entry.source, self._own_codes))
        return denials

    def _notices(self) -> list[Notice]:
        """What has no readable type or code may be any result, so must not pass in silence."""
        uncoded = sum(not _has_code(one.resource) for one in self._hers("Observation"))
        if not (count := self._untyped + uncoded):
            return []
        text = (
            f"Results may be missing: {count:,} of the resources could not be read, for lack of "
            "a valid resourceType or Observation.code."
        )
        return [{"code": RESULTS_UNKNOWN, "text": text}]

    def _hers(self, kind: str) -> Iterator[Entry]:
        hers: dict[str | None, bool] = {None: True}
        for entry in self.of(kind):
            reference = e.text(e.part(entry.resource, "subject"), "reference")
            if reference not in hers:
                hers[reference] = not _OTHER_SUBJECT.search(reference or "")
            if hers[reference]:
                yield entry

    def _loads(self) -> Iterator[tuple[str, int]]:
        """The load of each order, report or panel that names one, by its id and its results'."""
        panels = [entry for entry in self.of("Observation") if "hasMember" in entry.resource]
        for entry in (*self.of("ServiceRequest"), *self.of("DiagnosticReport"), *panels):
            resource, url, container = entry
            if load := panel_load(resource):
                members = e.parts(resource, "result") + e.parts(resource, "hasMember")
                names = [e.text(member, "reference") for member in members]
                if resource["resourceType"] == "ServiceRequest":
                    names = [url, e.text(resource, "id")]
                for name in filter(None, names):
                    whole = (container or entry.source) + name if name[0] == "#" else name
                    yield e.last_name(whole), load


def _has_code(observation: Json) -> bool:
    concept = e.part(observation, "code")
    return any(e.parts(concept, "coding")) or (
        not concept.get("coding") and ("text" in concept or "extension" in concept)
    )


def _present(history: list[Json]) -> Iterator[Json]:
    """A history lists the newest version of each resource first, and a deleted one is empty."""
    met = set()
    for entry in history:
        if "/" not in (name := _name_in(entry)) or name not in met:
            met.add(name)
            yield entry


def _name_in(entry: Json) -> str:
    """The type and id of the resource that a Bundle's entry is about."""
    resource = e.part(entry, "resource")
    own = e.text(resource, "id") and f"{resource.get('resourceType')}/{resource['id']}"
    name = own or e.text(e.part(entry, "request"), "url") or ""
    return "/".join(name.partition("/_history")[0].split("/")[-2:])


def _sex(patient: Json) -> Literal["female", "male"] | None:
    """`gender` is administrative. An extension that states her sex corrects it, or the default."""
    sex = _SEXES.get(e.text(patient, "gender"))
    for extension in e.parts(patient, "extension"):
        if (e.text(extension, "url") or "").endswith(_SEX_EXTENSIONS):
            code = e.text(extension, "valueCode") or e.text(
                e.part(extension, "valueCoding"), "code"
            )
            if code in _SEXES:
                return sex if _SEXES[code] == (sex or "female") else _SEXES[code]
    return sex


def _identifiers(patient: Json) -> tuple[Identifier, ...]:
    found = []
    for one in e.parts(patient, "identifier"):
        if value := (e.text(one, "value") or "").strip():
            system, words = e.text(one, "system") or "", e.text(e.part(one, "type"), "text")
            kind = identifier_kind(e.codes(one, "type") or ([words] if words else []))
            national = kind == "untyped" and _NATIONAL_SYSTEM.search(system)
            found.append(Identifier(value, system, "other" if national else kind))
    found.sort(key=lambda one: not one.is_hospital_number)
    return tuple(dict.fromkeys(found))[:MAX_IDENTIFIERS]


def _name(patient: Json) -> str | None:
    names = e.parts(patient, "name")
    name = min(names, key=lambda one: one.get("use") not in ("official", "usual"), default={})
    given = name.get("given")
    words = [*(given if type(given) is list else ()), name.get("family")]
    written = " ".join(word for word in words if type(word) is str) or e.text(name, "text") or ""
    return e.printable(written) or None


def _ethnicity(patient: Json) -> str | None:
    """As the record words it: her ethnic group, or else her race."""
    for ending in _ETHNICITY_EXTENSIONS:
        for extension in e.parts(patient, "extension"):
            if (e.text(extension, "url") or "").endswith(ending):
                inner = e.parts(extension, "extension")
                said = [e.text(one, "valueString") for one in inner]
                said += [e.text(e.part(one, "valueCoding"), "display") for one in inner]
                said += e.words(e.part(extension, "valueCodeableConcept"))
                if words := e.printable(next(filter(None, said), "")):
                    return words
    return None


def _died(patient: Json) -> date | bool | None:
    if written := e.text(patient, "deceasedDateTime"):
        return e.day(written, latest=True) or True
    said = patient.get("deceasedBoolean")
    return said if type(said) is bool else None
