"""`/predict/batch` with no identifiers, against the release: `python -m benchmarks.batches`.

Then the time to start, and `/predict` while a job trains, which needs wrk.
"""

import json
import random
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from benchmarks.servers import load
from benchmarks.tables import varied
from tests.harness import Site, wait_until

SIZES = (1000, 10_000)


def compare(clients, rounds):
    """One caller sends each body to each server in turn. Every row is logged."""
    patients, rng = load.simulated_patients(), random.Random(0)
    table = varied(load.PATIENTS).drop("MRN")
    kinds = {
        "JSON list": lambda rows: json.dumps(rng.sample(patients, rows)),
        "CSV file": lambda rows: table.sample(rows, seed=rng.randrange(2**32)).write_csv(),
    }
    for client in clients:  # As wrk's runs do, start with a server that has been at work.
        for make in kinds.values():
            seconds_for(client, make(SIZES[-1]), SIZES[-1])
    print("| Body | Rows | Rows/s | As released | Ratio |\n|---|--:|--:|--:|--:|")
    ratios = {}
    for kind, make in kinds.items():
        for rows in SIZES:
            bodies = [make(rows) for _ in range(5 * rounds)]
            times = [[seconds_for(client, body, rows) for client in clients] for body in bodies]
            ours, released = (rows / median(one) for one in zip(*times, strict=True))
            print(f"| {kind} | {rows:,} | {ours:,.0f} | {released:,.0f} | {ours / released:.2f}× |")
            ratios[f"{kind} of {rows:,}"] = ours / released
    return ratios


def seconds_for(client, body, rows):
    start = time.perf_counter()
    reply = client.post("/predict/batch", content=body).raise_for_status()
    seconds = time.perf_counter() - start
    assert reply.content.count(b'"created_at"') > 0.99 * rows
    return seconds


def p99_while_training(server, target, folder, options):
    table = folder / "simulated.csv"
    server.site.run("data", "example", "--rows", 100_000, "--out", table)
    dataset = server.admin.post("/datasets", content=table.read_bytes()).json()["id"]
    order = {"model": "trial", "algorithm": "cjaya-elm", "dataset_id": dataset}
    job = f"/train/{server.admin.post('/train', json=order).json()['id']}"
    wait_until(lambda: server.admin.get(job).json()["progress"] > 0.02)
    busy = p99(target, options)
    assert server.admin.get(job).json()["status"] == "running"
    server.admin.delete(job)
    return busy


def p99(target, options):
    return median(target.load(options.seconds)["p99"] for _ in range(options.rounds))


def seconds_to_ready(home):
    with closing(Site(home)) as site:
        start = time.perf_counter()
        site.serve(worker=True)
        return time.perf_counter() - start


def main():
    options = load.options(__doc__, seconds=4)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server, client = load.gravida(stack, folder / "sqlite")
        with ExitStack() as release:
            _, released = load.gravida(release, folder / "release", released=True)
            ratios = compare([client, released], options.rounds)

        start = median(seconds_to_ready(folder / f"new-{n}") for n in range(options.rounds))
        print(f"\nFrom start to ready, on a new database: {start:.2f} s.")
        bodies = load.write_bodies(folder / "patients", load.simulated_patients())
        target = load.Target(
            f"{server.url}/predict", server.process.pid, lambda: bodies, client.key
        )
        idle = p99(target, options)
        busy = p99_while_training(server, target, folder, options)
        print(f"`/predict`'s p99 while a job trains: {busy:.1f} ms, {busy / idle:.1f}× idle.")
    return ratios


if __name__ == "__main__":
    main()
