"""ADT messages that merge two patients' numbers, or change one.

Registrations, updates and deaths need nothing of their own: every PID is filed in her record.
"""

from typing import NamedTuple

from gravida.auth.audit import Actor
from gravida.clinical.observation import Person
from gravida.clinical.submission import Submission
from gravida.interop.hl7.identity import patient_id_of
from gravida.interop.hl7.orders import SOURCE
from gravida.interop.hl7.person import read_person
from gravida.interop.hl7.profile import Profile
from gravida.interop.hl7.wire import Message, MessageRefused, Segment
from gravida.records import merging
from gravida.records.filing import RecordBatch
from gravida.records.identity import linking_ids

JOINING_EVENTS = ("A34", "A40", "A47")
MAX_JOINS = 20


class Join(NamedTuple):
    """The person of MRG-1 is the person of the PID before it."""

    old: Person
    new: Person


def read_joins(message: Message, profile: Profile) -> list[Join]:
    if message.type != "ADT" or message.event not in JOINING_EVENTS:
        return []
    joins: list[Join] = []
    pid = Segment("")
    for segment in map(Segment, message.segments(profile.charset)):
        if segment[0] == "PID":
            pid = segment
        elif segment[0] == "MRG":
            place, former = len(joins) + 1, Segment(f"PID|||{segment[1] or segment[4]}")
            old, new = (
                read_person(one, place, profile.patient_authority)[0] for one in (former, pid)
            )
            if not (old.id and new.id):
                text = "MRG-1 must give her old number, and a PID before it the new one."
                raise MessageRefused(101, text, "MRG", 1, place)
            joins.append(Join(old, new))
    if not joins:
        raise MessageRefused(100, "The message has no MRG segment to give her old number.", "MRG")
    if len(joins) > MAX_JOINS:
        raise MessageRefused(207, f"The message is over the limit of {MAX_JOINS} merges: split it.")
    return joins


def apply(
    batch: RecordBatch, join: Join, sender_id: str, profile: Profile, caller: Actor, trusted: bool
) -> None:
    """A caller that is not `trusted` joins only records that no one else has added to.

    For any other pair, an admin is asked.
    """
    olds, news = (
        linking_ids(patient_id_of(one, sender_id, profile), one, batch.aliases) for one in join
    )
    pairs = [(old, new) for old in olds for new in news if old.system == new.system]
    for old, new in pairs or [(olds[0], news[0])]:
        batch.load_named([old, new])
        known = [record for id in (old, new) if (record := batch.named(id))]
        if trusted or all(one.sender_id == caller.id for record in known for one in record.filed):
            merging.join(batch, caller, old, new, "An ADT message said so.")
        elif batch.named(old) is not batch.named(new):
            record, into = (batch.named(id) or batch.start_record(id) for id in (old, new))
            claim = Submission(join.new, (), batch.now, SOURCE)
            batch.note_conflict(record, into, "two_records", [old, new], claim)
