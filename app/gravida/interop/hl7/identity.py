"""Whose numbers a sender sends, and linking them to the site's own."""

from collections.abc import Collection

import sqlalchemy as sa
from pydantic import BaseModel, Field

from gravida.auth.audit import SYSTEM, Actor
from gravida.clinical.observation import Person
from gravida.interop.hl7.profile import Profile
from gravida.interop.hl7.senders import find
from gravida.interop.hl7.tables import senders
from gravida.platform.database import Database
from gravida.platform.errors import Conflict
from gravida.platform.services import Services
from gravida.records import store
from gravida.records.identity import SITE, PatientId
from gravida.records.keeper import RecordKeeper
from gravida.records.merging import are_alike, link_system
from gravida.records.record import Record
from gravida.records.tables import identifiers

NUMBERS_COMPARED = 200


class Numbers(BaseModel):
    """How the numbers that it sends with no authority compare with the site's, up to 200."""

    linked: bool = Field(description="They are taken to be the site's own.")
    matching: int = Field(description="The site has the same number, with the same birth date.")
    differing: int = Field(description="The site has the same number, for someone else.")
    authority_apart: bool = Field(description="Its `patient_authority` is not yet the site's.")


def patient_id_of(person: Person, sender_id: str, profile: Profile) -> PatientId | None:
    """The message's own id for her."""
    if person.id is None:
        return None
    if "^^^" in person.id:
        return PatientId.parse(person.id)
    systems = [one.system for one in person.identifiers if one.value == person.id]
    # The number of the `patient_authority` is logged bare.
    system = profile.patient_authority if profile.patient_authority in systems else None
    system = system or ("" if "" in systems else next(iter(systems), ""))
    return PatientId.of_hl7(person.id, sender_id, system)


def _own_system(sender_id: str) -> str:
    return PatientId.of_hl7("", sender_id).system


def _added_authorities(aliases: dict[str, str], listed: Collection[str]) -> list[str]:
    """The site's names in HL7 that its setting does not list. A name with a colon is a URI."""
    own = (name for name, system in aliases.items() if system == SITE)
    return sorted(name for name in own if name not in listed and ":" not in name)


def check_authority(connection: sa.Connection, authority: str, listed: Collection[str]) -> None:
    """Two hospitals give out the same numbers, so senders may add only one authority."""
    aliases = store.aliases(connection)
    if aliases.get(authority) != SITE and (added := _added_authorities(aliases, listed)):
        raise Conflict(
            f"The site's own numbers are those of {added[0]}. If {authority} gives out the very "
            "same numbers, list both in GRAVIDA_PATIENT_SYSTEM. If not, leave this unset.",
            field="patient_authority",
        )


def link_authorities(
    keeper: RecordKeeper, database: Database, listed: Collection[str]
) -> list[str]:
    """Link the `patient_authority` that senders were given before there were records.

    If they disagree, none is taken on trust. Returns those that stay apart.
    """
    authority = senders.c.profile["patient_authority"].as_string()
    with database.read() as connection:
        named = set(connection.scalars(sa.select(authority).where(authority.is_not(None))))
        aliases = store.aliases(connection)
    unlinked = sorted(named.difference(listed, aliases))
    if len(unlinked) != 1 or _added_authorities(aliases, listed):
        return unlinked
    link_system(keeper, database, SYSTEM, unlinked[0])
    return []


def link_numbers(services: Services, caller: Actor, sender_id: str) -> None:
    with services.database.read() as connection:
        find(connection, sender_id)
    link_system(services.get(RecordKeeper), services.database, caller, _own_system(sender_id))


def compare_numbers(services: Services, sender_id: str) -> Numbers:
    own, site = identifiers.alias(), identifiers.alias()
    query = sa.select(own.c.record_id, site.c.record_id).where(
        own.c.system == _own_system(sender_id), site.c.value == own.c.value, site.c.system == SITE
    )
    with services.database.read() as connection:
        authority = find(connection, sender_id).profile.get("patient_authority")
        aliases = store.aliases(connection)
        pairs = connection.execute(query.limit(NUMBERS_COMPARED)).all()
        records = store.load(connection, {id for pair in pairs for id in pair})
    compared = [(records[theirs], records[ours]) for theirs, ours in pairs]
    return Numbers(
        linked=_own_system(sender_id) in aliases,
        matching=sum(are_alike(*pair) and all(map(_has_birth_date, pair)) for pair in compared),
        differing=sum(not are_alike(*pair) for pair in compared),
        authority_apart=bool(authority) and aliases.get(authority) != SITE,
    )


def _has_birth_date(record: Record) -> bool:
    return any(one.submission.person.birth_date for one in record.accepted)
