"""What a `client` may borrow is the same whatever others have sent, in any mix of identifiers."""

import random
from datetime import UTC, date, datetime, timedelta

import pytest

from gravida.clinical.observation import Identifier, Observation, Person
from gravida.clinical.submission import Submission
from gravida.records.filing import Arrival, RecordBatch
from gravida.records.identity import PatientId

NOW = datetime(2026, 3, 1, tzinfo=UTC)
SEEDS = [*range(100), 544]
"""In the last, a message repeats a value from one that its sender cannot read."""


def message(rng):
    """Its identifiers as (number, system), her sex and birth year, and some results."""
    systems = rng.sample("ABCD", rng.choice((1, 1, 2, 2, 3)))
    ids = [(rng.choice("1112"), system) for system in systems]
    sex, born = rng.choice((None, "female", "female", "male")), rng.choice((None, None, 1990, 1960))
    return ids, sex, born, rng.sample(range(80, 86), 2)


def arrival(world, sender, ids, sex, born, values):
    own, *others = (PatientId(f"{world}-{number}", system) for number, system in ids)
    numbers = tuple(Identifier(*one, "hospital") for one in others)
    person = Person(str(own), sex, born and date(born, 1, 1), identifiers=numbers)
    seen = [Observation("weight", value, "kg", None, NOW) for value in values]
    return Arrival(Submission(person, seen, NOW), own, sender)


def known_to_client(connection, world, history, together):
    """After each of its messages: the values that it may read, or None if it stands alone."""
    arrivals = [arrival(world, sender, *sent) for sender, sent in history]
    known = []
    for second, group in enumerate([arrivals] if together else [[one] for one in arrivals]):
        batch = RecordBatch(connection, NOW + timedelta(seconds=second))
        batch.load(group)
        for one in group:
            earlier = batch.add(one).earlier(whole=False)
            if one.sender_id == "client":
                read = [*(earlier or ()), one.submission]
                values = {seen.value for each in read for seen in each.observations}
                known.append(None if earlier is None else values)
        batch.write()
    return known


@pytest.mark.parametrize("together", [False, True])
def test_a_client_reads_the_same_with_and_without_other_senders(site, together):
    with site.database.write() as connection:
        for seed in SEEDS:
            rng = random.Random(seed)
            history = [(rng.choice(("client", "client", "ehr")), message(rng)) for _ in range(10)]
            own = [one for one in history if one[0] == "client"]
            alone = known_to_client(connection, f"alone{seed}", own, together)
            assert known_to_client(connection, f"all{seed}", history, together) == alone, seed
