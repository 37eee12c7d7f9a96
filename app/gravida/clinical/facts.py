"""What a diagnosis, a procedure or a medicine says of her, and how that is taken back."""

from typing import NamedTuple

from gravida.clinical.observation import Condition, ConditionKind, Observation

Fact = Observation | Condition
Facts = list[Fact]

END_TESTING: tuple[ConditionKind, ...] = ("known_diabetes", "gdm")
"""The diagnoses after which she is no longer offered a test for them."""


class Denial(NamedTuple):
    """What a resource no longer says, if it ever did."""

    source: str
    kind: ConditionKind | None = None
    """None for all that it said."""


def is_void(fact: Fact) -> bool:
    return fact.refuted if isinstance(fact, Condition) else fact.status == "entered-in-error"


def voided(facts: Facts) -> Facts:
    """Copies that count for nothing, but replace what her record holds from their sources."""
    return [
        fact._replace(refuted=True)
        if isinstance(fact, Condition)
        else fact._replace(status="entered-in-error")
        for fact in facts
    ]
