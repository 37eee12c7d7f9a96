"""Simulated patients, and servers put under load in turn by wrk."""

import argparse
import json
import random
import re
import subprocess
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import psutil

from benchmarks.servers.peers import HERE, running
from tests.harness import Site
from tests.released import unpack

ROUNDS = 3
CONNECTIONS = 32
PATIENTS = 20_000


def simulated_patient(rng):
    """Half are pregnant. Each has her own mix of results, a third of them in mmol/L."""
    patient = {"bmi": round(rng.uniform(18, 42), 1)}
    results = {"fasting_glucose": (0.8, 92, 12)}
    if rng.random() < 0.5:
        patient |= {"age": rng.randint(18, 44), "gestational_weeks": rng.randint(8, 34)}
        patient |= {"pregnancies": rng.randint(1, 5), "height": rng.randint(150, 182)}
        if rng.random() < 0.4:
            patient["ogtt_load"] = 75
            results |= {"glucose_1h": (0.9, 145, 30), "glucose_2h": (0.9, 122, 25)}
    else:
        patient |= {"age": rng.randint(20, 80), "pregnant": False}
        patient |= {"hba1c": round(rng.uniform(4.8, 6.7), 1), "diastolic_bp": rng.randint(55, 95)}
    molar = rng.random() < 1 / 3
    for name, (share, mean, deviation) in results.items():
        if rng.random() < share:
            value = max(45, round(rng.gauss(mean, deviation)))
            patient[name] = {"value": round(value / 18, 1), "unit": "mmol/L"} if molar else value
    return patient


def simulated_patients(count=PATIENTS):
    rng = random.Random(0)
    return [simulated_patient(rng) for _ in range(count)]


@dataclass
class Target:
    url: str
    pid: int
    bodies: Callable[[], Path]
    """Gives the file of requests for the next run."""
    key: str = "none"
    runs: list = field(default_factory=list)

    def load(self, seconds, connections=CONNECTIONS):
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "10s"]
        command += ["-s", HERE / "bodies.lua", self.url, "--", self.bodies(), self.key]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        run = json.loads(output.splitlines()[-1])
        assert not run["failed"], f"{self.url} failed {run['failed']} requests"
        return run | {"megabytes": self.megabytes()}

    def megabytes(self):
        """Resident memory of the server and all its children, Gravida's training worker too."""
        root = psutil.Process(self.pid)
        return sum(one.memory_info().rss for one in (root, *root.children(recursive=True))) / 1e6

    def typical(self, figure):
        return median(run[figure] for run in self.runs)


def write_bodies(path, bodies):
    path.write_text("".join(f"{json.dumps(body)}\n" for body in bodies))
    return path


def gravida(stack, home, database_url=None, released=False):
    """A server with its defaults, which `stack` stops. It is today's code, or the release's."""
    site = stack.enter_context(closing(Site(home, database_url)))
    if not released:
        server = site.serve(worker=True)
        return server, server.client
    site.env["PYTHONPATH"] = str(unpack(home))
    server = site.serve(worker=True)
    # The harness would make a key through today's code, and so migrate the database.
    admin = server.with_key(re.search(r"Bearer (\S+)'", server.output)[1])
    made = admin.post("/keys", json={"name": "client", "role": "client"}).json()
    return server, server.with_key(made["key"])


def peer_target(stack, peer, folder):
    home, rng = folder / peer.name.replace(" ", "-"), random.Random(0)
    process, url = stack.enter_context(running(peer, home))
    rows = ([round(rng.gauss(0, 1), 2) for _ in range(6)] for _ in range(PATIENTS))
    bodies = write_bodies(home / "bodies", map(peer.body, rows))
    return Target(url, process.pid, lambda: bodies)


def compare(targets, seconds, rounds=ROUNDS):
    """Print each target's medians. Ratios are the first one's advantage."""
    for target in targets.values():
        target.load(1)
    for _ in range(rounds):
        for target in targets.values():
            target.runs.append(target.load(seconds) | {"alone": target.load(1, 1)["p50"]})
    ours = next(iter(targets.values()))
    print("| Server | Requests/s | Range | Ratio | p99, ms | Alone, median ms | Memory, MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, target in targets.items():
        rate, rates = target.typical("rate"), [run["rate"] for run in target.runs]
        print(
            f"| {name} | {rate:,.0f} | {min(rates):,.0f}–{max(rates):,.0f} "
            f"| {ours.typical('rate') / rate:.2f}× | {target.typical('p99'):.1f} "
            f"| {target.typical('alone'):.3f} | {target.typical('megabytes'):.0f} |"
        )


def against_the_best(ours, peers):
    fastest = max(peers, key=lambda name: peers[name].typical("rate"))
    quickest = min(peers, key=lambda name: peers[name].typical("alone"))
    rate = ours.typical("rate") / peers[fastest].typical("rate")
    latency = ours.typical("alone") / peers[quickest].typical("alone")
    print(f"\nRequests/s: {rate:.2f}× those of the fastest peer ({fastest}).")
    print(f"One connection's median latency: {latency:.2f}× that of the best peer ({quickest}).")
    return rate, latency


def options(description, **defaults):
    """The command line's. Smaller numbers are for trying a benchmark out."""
    parser = argparse.ArgumentParser(description=description)
    for name, default in {"rounds": ROUNDS, **defaults}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    return parser.parse_args()
