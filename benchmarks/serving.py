"""Gravida and its peers, interleaved under wrk: `python -m benchmarks.serving`.

Needs wrk and PostgreSQL. The first run installs the peers.
"""

import json
import random
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import psutil

from benchmarks.servers.peers import HERE, PEERS, running
from tests.harness import Site, running_postgres, wait_until

ROUNDS = 3
SECONDS = 8
PATIENTS = 20_000
GRAVIDA = "Gravida, SQLite"


def simulated_patient(rng):
    """Half are pregnant. Each has her own mix of results, a third of them in mmol/L."""
    patient = {"patient_id": f"{rng.randrange(10**7):07}", "bmi": round(rng.uniform(18, 42), 1)}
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


@dataclass
class Target:
    url: str
    pid: int
    bodies: Path
    key: str = "none"
    runs: list = field(default_factory=list)

    def load(self, seconds=SECONDS):
        command = ["wrk", "-t1", "-c32", f"-d{seconds}s", "--timeout", "10s"]
        command += ["-s", HERE / "bodies.lua", self.url, "--", self.bodies, self.key]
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


def compare(targets):
    for target in targets.values():
        target.load(seconds=2)
    for _ in range(ROUNDS):
        for target in targets.values():
            target.runs.append(target.load())
    print("| Server | Requests/s | Range | Gravida's ratio | p99, ms | Memory, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, target in targets.items():
        rate, rates = target.typical("rate"), [run["rate"] for run in target.runs]
        print(
            f"| {name} | {rate:,.0f} | {min(rates):,.0f}–{max(rates):,.0f} "
            f"| {targets[GRAVIDA].typical('rate') / rate:.2f}× "
            f"| {target.typical('p99'):.1f} | {target.typical('megabytes'):.0f} |"
        )


def batch_rate(server, patients, rows):
    times = []
    for _ in range(15):
        body = json.dumps(random.sample(patients, rows))
        start = time.perf_counter()
        server.client.post("/predict/batch", content=body).raise_for_status()
        times.append(time.perf_counter() - start)
    return rows / median(times)


def p99_while_training(server, target, folder):
    table = folder / "simulated.csv"
    server.site.run("data", "example", "--rows", 100_000, "--out", table)
    dataset = server.admin.post("/datasets", content=table.read_bytes()).json()["id"]
    order = {"model": "trial", "algorithm": "cjaya-elm", "dataset_id": dataset}
    job = f"/train/{server.admin.post('/train', json=order).json()['id']}"
    wait_until(lambda: server.admin.get(job).json()["progress"] > 0.02)
    p99 = median(target.load(seconds=4)["p99"] for _ in range(ROUNDS))
    assert server.admin.get(job).json()["status"] == "running"
    server.admin.delete(job)
    return p99


def seconds_to_ready(home):
    with closing(Site(home)) as site:
        start = time.perf_counter()
        site.serve(worker=True)
        return time.perf_counter() - start


def main():
    rng = random.Random(0)
    patients = [simulated_patient(rng) for _ in range(PATIENTS)]
    rows = [[round(rng.gauss(0, 1), 2) for _ in range(6)] for _ in range(PATIENTS)]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        starts = [seconds_to_ready(folder / f"new-{n}") for n in range(ROUNDS)]
        bodies = write_bodies(folder / "patients", patients)
        postgres_url = stack.enter_context(running_postgres()).new_database()
        servers, targets = {}, {}
        for name, url in ((GRAVIDA, None), ("Gravida, PostgreSQL", postgres_url)):
            site = stack.enter_context(closing(Site(folder / name, url)))
            server = servers[name] = site.serve(worker=True)
            url = f"{server.url}/predict"
            targets[name] = Target(url, server.process.pid, bodies, server.client.key)
        with ExitStack() as peers:
            for peer in PEERS:
                process, url = peers.enter_context(
                    running(peer, folder / peer.name.replace(" ", "-"))
                )
                bodies = write_bodies(folder / f"{peer.name}.json", map(peer.body, rows))
                targets[peer.name] = Target(url, process.pid, bodies)
            compare(targets)

        print("\n| Gravida | Measured |\n|---|--:|")
        for name, server in servers.items():
            for size in (1000, 10_000):
                rate = batch_rate(server, patients, size)
                print(f"| `/predict/batch`, {size:,} rows ({name}) | {rate:,.0f} rows/s |")
        idle = targets[GRAVIDA].typical("p99")
        busy = p99_while_training(servers[GRAVIDA], targets[GRAVIDA], folder)
        print(f"| p99 while a job trains | {busy:.1f} ms, {busy / idle:.1f}× idle |")
        print(f"| From start to ready, on a new database | {median(starts):.2f} s |")


if __name__ == "__main__":
    main()
