"""How long a real server takes to answer a FHIR Bundle and a CDS Hooks call, logging included.

The peer is fhir.resources, which only parses the same Bundle into its models, with no server.
"""

import json
import statistics
import tempfile
from contextlib import closing
from time import perf_counter

from fhir.resources.R4B.bundle import Bundle

from tests.harness import Site
from tests.interop.records import ASSESS, SERVICE, bundle, call, long_record

RUNS = {100: 300, 1000: 200, 10_000: 20}


def milliseconds(work, runs):
    """The median and the 95th percentile, after one run to warm up."""
    work()
    times = []
    for _ in range(runs):
        start = perf_counter()
        work()
        times.append(1000 * (perf_counter() - start))
    return statistics.median(times), statistics.quantiles(times, n=20, method="inclusive")[-1]


def row(server, title, path, document, runs, parsed=None):
    body = json.dumps(document, separators=(",", ":")).encode()

    def post():
        server.client.post(path, content=body).raise_for_status()

    median, slow = milliseconds(post, runs)
    cells = [title, f"{len(body) / 1000:,.0f}", f"{median:.1f}", f"{slow:.1f}", "", ""]
    if parsed:
        text = json.dumps(parsed)
        peer, _ = milliseconds(lambda: Bundle.model_validate_json(text), max(2, runs // 20))
        cells[-2:] = f"{peer:.1f}", f"{peer / median:.1f}×"
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    print("| Request | kB | Median ms | p95 ms | fhir.resources, parsing alone, ms | Ratio |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as home, closing(Site(home)) as site:
        server = site.serve()
        for entries, runs in RUNS.items():
            record = bundle(*long_record(entries, seed=entries))
            row(server, f"$assess, {entries:,} entries", ASSESS, record, runs, record)
        hook = call(*long_record(100))
        row(server, "CDS Hooks call that gives a card", SERVICE, hook, RUNS[100])


if __name__ == "__main__":
    main()
