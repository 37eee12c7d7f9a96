"""Every speed target in one run: `python -m benchmarks.targets`.

It runs the other benchmarks with their defaults, and ends with a table. It takes about 10 minutes,
and needs wrk, PostgreSQL and 8 GB of disk.
"""

import argparse

from benchmarks import batches, full_database, identified, mllp, serving, tables


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    rate, latency = serving.main()
    ratios = [
        ("`/predict`, no identifier", "MLServer at its fastest", 2, rate),
        ("`/predict`, identifiers, 200,000 records", "the same", 1, identified.main()),
        ("One connection's speed, by median latency", "the quickest peer", 1, 1 / latency),
        ("`gravida predict`, 1,000,000 rows", "a pandas script", 1, tables.main()),
        *(
            (f"`/predict/batch`, {body}", "the first release", 2, ratio)
            for body, ratio in batches.main().items()
        ),
        ("MLLP with the record", "python-hl7, storing nothing", 1, mllp.main()),
    ]
    missed = full_database.main()

    print("\n| Measure | Against | Target | Measured | |\n|---|---|--:|--:|---|")
    for measure, peer, target, ratio in ratios:
        verdict = "met" if ratio >= target else "**missed**"
        print(f"| {measure} | {peer} | {target}× | {ratio:.2f}× | {verdict} |")
    print(f"\nOn a full database, these missed their times: {', '.join(missed) or 'none'}.")


if __name__ == "__main__":
    main()
