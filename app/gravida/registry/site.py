"""What training and judging a model need to know of the site."""

from typing import NamedTuple, Self

from gravida.clinical.guidelines import Guideline
from gravida.clinical.outcome_rules import site_guideline
from gravida.platform.clock import Clock
from gravida.platform.settings import Settings


class Site(NamedTuple):
    guideline: Guideline
    clock: Clock

    @classmethod
    def of(cls, settings: Settings, clock: Clock | None = None) -> Self:
        return cls(site_guideline(settings), clock or Clock(settings.time_zone))
