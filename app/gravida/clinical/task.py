"""A task, and its status on any day. It holds only dates, so time alone moves it on."""

from collections.abc import Callable
from datetime import date
from typing import Literal, NamedTuple

from gravida.clinical.answer import Severity, Test

TaskKind = Literal[
    "early_test", "gdm_test", "confirm", "referral", "review", "postpartum_test", "periodic_test"
]
TaskStatus = Literal["upcoming", "due", "overdue", "done", "closed", "lapsed"]
CloseReason = Literal["done", "declined", "unreachable", "moved", "not_needed", "died", "other"]

OPEN: tuple[TaskStatus, ...] = ("upcoming", "due", "overdue")
TEST_KINDS: tuple[TaskKind, ...] = (
    "early_test",
    "gdm_test",
    "confirm",
    "postpartum_test",
    "periodic_test",
)
NEVER = date.max.toordinal()
RETEST = "retest"
"""The first of the grounds of a test outside the usual round, which is a task of its own."""

# The most urgent first. A review of a result that only may be a diagnosis follows the referrals.
_URGENCY: tuple[TaskKind | Severity, ...] = (
    "critical",
    "urgent",
    "referral",
    "review",
    "confirm",
    "gdm_test",
    "early_test",
    "postpartum_test",
    "periodic_test",
)
_RANKS = {name: rank for rank, name in enumerate(_URGENCY)}


def ranks_of(kind: TaskKind) -> tuple[int, int]:
    """The least and the greatest rank that a task of this kind can have."""
    return 0 if kind == "review" else _RANKS[kind], _RANKS[kind]


class Task(NamedTuple):
    """Days are ordinals."""

    kind: TaskKind
    about: int
    """The day of what it follows from: a result, or the first sign of a pregnancy."""
    starts_on: int
    """The day on which it comes to exist."""
    due_from: int
    due_by: int
    lapses_on: int = NEVER
    done_on: int | None = None
    test: Test | None = None
    """None for a review or a referral, and where bariatric surgery makes the test unsafe."""
    late_test: Test | None = None
    """The test once it is overdue."""
    because: tuple[str, ...] = ()
    unanswered: tuple[str, ...] = ()
    is_dated: bool = True
    """If not, its dates are only the latest that they can be."""
    severity: Severity = "info"
    grounds: tuple[str, ...] = ()
    """A mark for each result that calls for it. A new one reopens a task that was closed."""
    span: tuple[int, int] | None = None
    """The days that `about` may move within, as more is learned, and this be the same task."""

    @property
    def rank(self) -> int:
        """Lower is more urgent."""
        return _RANKS.get(self.severity, _RANKS[self.kind])

    def is_about(self, day: int) -> bool:
        return self.about == day or (self.span is not None and self.span[0] <= day <= self.span[1])

    def lapsing(self, day: int) -> "Task":
        """The same task, if it applies only until that day."""
        return self._replace(lapses_on=day) if day < self.lapses_on else self

    def status(self, today: date, is_closed: bool = False) -> TaskStatus | None:
        """None until it comes to exist. `records/task_list.py` asks the same of the database."""
        day = today.toordinal()
        if day < self.starts_on:
            return None
        if self.done_on is not None:
            return "done"
        if is_closed:
            return "closed"
        if day >= self.lapses_on:
            return "lapsed"
        return "upcoming" if day < self.due_from else "due" if day <= self.due_by else "overdue"


class Closure(NamedTuple):
    """A person closed a task."""

    day: int
    reason: CloseReason

    @property
    def ends_follow_up(self) -> bool:
        """Whether no later test should take the place of the one that was closed."""
        return self.reason in ("moved", "not_needed", "died")


Closures = Callable[[Task], Closure | None]


def none_closed(_: Task) -> Closure | None:
    return None
