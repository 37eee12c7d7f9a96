"""What her record says that no field can. With no record, nothing is known."""

from datetime import date
from typing import NamedTuple


class History(NamedTuple):
    early_test_done: bool = False
    """In this pregnancy, the early test is done, whether or not its result is among her values."""
    gdm_test_done: bool = False
    """In this pregnancy, the test at 24 to 28 weeks is done."""
    postpartum_test_done: bool = False
    """Since her last pregnancy ended, she has had the postpartum test, or needs none."""
    diabetes_range_in_pregnancy: bool = False
    """The diabetes range was first found in a pregnancy that is over."""
    earlier_in_diabetes_range: bool = False
    """One of her values, and one from another day within 6 months, are in the diabetes range."""
    early_fasting_glucose: bool = False
    """Her fasting glucose was drawn before 20 weeks, however far on she is now."""
    last_tested_on: date | None = None
    """The day of her last fasting glucose, OGTT or HbA1c outside pregnancy."""
    in_prediabetes_range: tuple[str, ...] = ()
    """The results that call for a yearly test, and that an answer no longer reads."""
    unconfirmed: tuple[str, ...] = ()
    """Her last results in the diabetes range outside pregnancy, if they await a repeat."""
    diabetes_range_this_pregnancy: bool = False
    """It was found in this pregnancy, whatever her later results are."""
    glycosuria_since_test: bool = False
    """Glycosuria was first found after her last test in this pregnancy."""
    screen_awaits_ogtt: bool = False
    """No OGTT has followed a positive 50 g screen, whatever a later screen shows."""
    steroids_over: bool = False
    """The test that is read followed corticosteroids, and a week has passed since the last dose."""
    old_results: frozenset[str] = frozenset()
    """The fields borrowed from over 3 days ago, which make no answer critical or urgent."""


NO_HISTORY = History()
