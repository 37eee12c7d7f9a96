"""`/predict` with identifiers, on 200,000 records: `python -m benchmarks.identified`.

Half of the requests are about a woman who has a record, and half about a new one. None is sent
twice. Needs wrk. The first run installs MLServer.
"""

import random
import tempfile
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from benchmarks.servers import load
from benchmarks.servers.peers import MLSERVER_AT_ITS_FASTEST

BATCH = 5000
MOST_A_SECOND = 10_000
"""How many requests are made ready for each second of a run."""
_HERS = ("age", "pregnant", "gestational_weeks", "pregnancies", "height")


def woman(number):
    """The same woman for the same number. Ids are scattered, as a hospital's are."""
    return load.simulated_patient(random.Random(number)) | {
        "patient_id": f"{number * 7_654_321 % 10**9:09}"
    }


def on_her_return(number, rng):
    first = woman(number)
    later = {name: first[name] for name in ("patient_id", *_HERS) if name in first}
    return later | {"bmi": round(first["bmi"] + rng.random(), 1), "fasting_glucose": _fasting(rng)}


def _fasting(rng):
    return max(45, round(rng.gauss(92, 12)))


def fill(client, records):
    start = time.perf_counter()
    for first in range(0, records, BATCH):
        women = [woman(number) for number in range(first, min(first + BATCH, records))]
        results = client.post("/predict/batch", json=women).raise_for_status().json()["results"]
        assert all(one["record_id"] for one in results)
    print(f"Made {records:,} records in {time.perf_counter() - start:.0f} s.\n")


def main():
    options = load.options(__doc__, seconds=4, records=200_000)
    rng, new = random.Random(0), count(options.records)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def bodies():
            pairs = (
                (on_her_return(rng.randrange(options.records), rng), woman(next(new)))
                for _ in range(options.seconds * MOST_A_SECOND // 2)
            )
            return load.write_bodies(folder / "patients", (one for pair in pairs for one in pair))

        server, _ = load.gravida(stack, folder / "sqlite")
        fill(server.integration, options.records)
        url, key = f"{server.url}/predict", server.integration.key
        ours = load.Target(url, server.process.pid, bodies, key)
        peers = {one.name: load.peer_target(stack, one, folder) for one in MLSERVER_AT_ITS_FASTEST}
        load.compare({"Gravida, with identifiers": ours} | peers, options.seconds, options.rounds)
        return load.against_the_best(ours, peers)[0]


if __name__ == "__main__":
    main()
