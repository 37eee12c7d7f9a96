"""One person's record in memory: her identifiers, and what has been sent about her."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TypeGuard

from gravida.clinical.facts import Denial, Fact, voided
from gravida.clinical.observation import CORRECTIONS, WITHDRAWN, Condition
from gravida.clinical.submission import Submission
from gravida.clinical.timeline import Timeline
from gravida.records.identity import PatientId, Traits, traits_of

MAX_FACTS = 50_000
"""A record that holds this many observations and submissions takes no more."""

_RANKS = {"entered-in-error": 3, "cancelled": 3, **dict.fromkeys(CORRECTIONS, 2), "final": 1}
_DELETED = "it was deleted"
_source = attrgetter("source")


@dataclass(slots=True)
class Filed:
    """A submission that is not void, as it is stored."""

    id: str
    home_id: str
    sender_id: str
    digest: str
    subject: str | None
    conflict_id: str | None
    submission: Submission
    traits: Traits = field(init=False)

    def __post_init__(self) -> None:
        self.traits = traits_of(self.submission)


@dataclass(eq=False)
class Record:
    id: str
    identifiers: dict[PatientId, str] = field(default_factory=dict)
    """Each with the record that it first named."""
    filed: list[Filed] = field(default_factory=list)
    """In the order of arrival."""
    timeline: Timeline | None = None
    """The last that was made from the whole record, until that changes."""
    is_new: bool = False
    """It was started in this transaction, so nothing that follows from it is stored yet."""
    asked_about: int | None = None
    """The earliest day, as an ordinal, that an answer in this transaction was about."""

    @property
    def accepted(self) -> list[Filed]:
        return [one for one in self.filed if not one.conflict_id]

    @property
    def is_full(self) -> bool:
        return sum(1 + len(one.submission.observations) for one in self.filed) >= MAX_FACTS

    @property
    def names(self) -> list[str]:
        """Her numbers and the parts of her name, which must stay out of the audit trail."""
        written = {one.submission.person.name or "" for one in self.filed}
        parts = (part for name in written for part in name.replace(",", " ").split())
        return [*(id.value for id in self.identifiers), *(part for part in parts if len(part) > 2)]

    def submissions(self) -> list[Submission]:
        """The whole record, for a `Timeline`."""
        return current_versions(self.accepted)


def facts_of(submission: Submission) -> list[Fact]:
    return [*submission.observations, *submission.person.conditions]


def with_facts(submission: Submission, facts: Iterable[Fact]) -> Submission:
    facts = list(facts)
    conditions = [one for one in facts if isinstance(one, Condition)]
    return submission._replace(
        person=submission.person._replace(conditions=conditions),
        observations=[one for one in facts if not isinstance(one, Condition)],
    )


def retractions(filed: Iterable[Filed], denied: Collection[Denial], new: Submission) -> list[Fact]:
    """A void copy of each fact that is denied, unless the new submission has its own version."""
    held: dict[tuple[str | None, str], Fact] = {}
    for fact in (fact for one in filed for fact in facts_of(one.submission)):
        # What a report contains goes with it.
        source = (fact.source or "").partition("#")[0]
        if _has_id(source) and ((source, None) in denied or (source, fact[0]) in denied):
            held[fact.source, fact[0]] = fact
    for fact in facts_of(new) if held else ():
        held.pop((fact.source, fact[0]), None)
    return [
        one if isinstance(one, Condition) else one._replace(problem=_DELETED)
        for one in voided([*held.values()])
    ]


def current_versions(filed: Sequence[Filed]) -> list[Submission]:
    """Without the FHIR resources that their senders have since changed."""
    charts = [one for one in filed if not one.subject and _has_sources(one.submission)]
    if len(charts) < 2:
        return [one.submission for one in filed]
    resources: dict[tuple[str, str], dict[str, tuple[Filed, Fact]]] = defaultdict(dict)
    replaced: set[int] = set()
    stale: set[str] = set()
    for one in charts:
        facts = facts_of(one.submission)
        for fact in facts:
            if not _has_id(fact.source):
                continue
            latest = resources[one.sender_id, fact.source]
            for holder, earlier in latest.values():
                if holder is not one and (loser := _replaced(earlier, fact, facts)):
                    replaced.add(id(loser))
                    stale.add(holder.id if loser is earlier else one.id)
            if id(fact) not in replaced:
                latest[fact[0]] = (one, fact)
    return [
        with_facts(one.submission, (f for f in facts_of(one.submission) if id(f) not in replaced))
        if one.id in stale
        else one.submission
        for one in filed
    ]


def _has_id(source: str | None) -> TypeGuard[str]:
    """A bare type, such as "Observation", is a resource that came with no id."""
    return bool(source and not source.isalpha())


def _has_sources(submission: Submission) -> bool:
    return bool(submission.person.conditions) or any(map(_source, submission.observations))


def _replaced(earlier: Fact, later: Fact, with_later: Sequence[Fact]) -> Fact | None:
    """Which of two versions of a resource gives way. A correction stands whenever it came."""
    if isinstance(earlier, Condition) or isinstance(later, Condition):
        return earlier if earlier[0] == later[0] else None
    if earlier.problem == _DELETED:
        return earlier  # Unlike what was entered in error, it can be restored.
    ranks = _RANKS.get(earlier.status, 0), _RANKS.get(later.status, 0)
    if earlier.field != later.field:
        # Only a new status shows that its code was corrected, and this is not another component.
        if ranks[0] == ranks[1] or max(ranks) <= _RANKS["final"] or earlier.time != later.time:
            return None
        if ranks[1] > ranks[0]:
            return earlier
        is_panel = any((one[0], one.source) == (earlier.field, later.source) for one in with_later)
        return None if is_panel else later
    if earlier.field == "corticosteroids" and earlier.status in WITHDRAWN:
        return earlier  # A dose that was charted as not done may be given after all.
    if ranks == (1, 1) and earlier.time != later.time:
        return None  # The id was used again for another result.
    return earlier if ranks[1] >= ranks[0] else later
