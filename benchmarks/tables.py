"""`gravida predict` against a pandas and scikit-learn script: `python -m benchmarks.tables`.

The first run installs the script's libraries.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.servers.environments import programs_of
from benchmarks.servers.load import options
from benchmarks.servers.peers import HERE

SIZES = (10_000, 100_000, 1_000_000)


def varied(rows):
    """Pregnant women and others, with two units, gaps, words and a few laboratory comments."""
    rng = np.random.default_rng(rows)
    pregnant, tested = rng.random(rows) < 0.6, rng.random(rows) < 0.3

    def text(values, present):
        return pl.Series(values).cast(pl.String).scatter(np.flatnonzero(~present), None)

    def normal(mean, deviation, low, decimals):
        return rng.normal(mean, deviation, rows).clip(min=low).round(decimals)

    def most(share):
        return rng.random(rows) < share

    weeks = pl.Series(rng.integers(8, 37, rows)).cast(pl.String)
    days = pl.Series(rng.integers(0, 7, rows)).cast(pl.String)
    fasting = text(normal(4.9, 0.8, 2.5, 1), most(0.8))
    return pl.DataFrame(
        {
            "MRN": pl.int_range(rows, eager=True).cast(pl.String).str.zfill(8),
            "Age": np.where(pregnant, rng.integers(17, 46, rows), rng.integers(20, 80, rows)),
            "Pregnant": np.where(pregnant, "yes", "no"),
            "Gestation": text(weeks + "+" + days, pregnant),
            "Gravida": 1 + rng.poisson(1.2, rows),
            "Height (cm)": text(normal(163, 7, 135, 0), most(0.9)),
            "BMI": text(normal(27, 5.5, 15, 2), most(0.95)),
            "DBP": text(normal(73, 10, 40, 0), most(0.7)),
            "Family history": text(np.where(most(0.25), "Y", "N"), most(0.8)),
            "FBS (mmol/L)": fasting.scatter(np.flatnonzero(most(0.002)), "Haemolysed"),
            "GTT (2H)": text(normal(122, 32, 55, 0), tested),
            "A1c": text(normal(5.4, 0.5, 4, 1), most(0.5)),
        }
    )


def run(command, folder, rows):
    """Seconds from start to exit, and the peak resident megabytes of all its processes."""
    env = {k: v for k, v in os.environ.items() if not k.startswith("GRAVIDA_")}
    with (folder / "answers.csv").open("wb") as answers:
        start = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=env | {"GRAVIDA_HOME": str(folder / "home")},
            stdout=answers,
            stderr=subprocess.DEVNULL,
        )
        watched, peak = psutil.Process(process.pid), 0
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [watched, *watched.children(recursive=True)]
                peak = max(peak, sum(one.memory_info().rss for one in family))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
        seconds = time.perf_counter() - start
    assert process.returncode == 0
    assert pl.scan_csv(folder / "answers.csv").select(pl.len()).collect().item() == rows
    return seconds, peak / 1e6


def main():
    asked, python = options(__doc__, rows=SIZES[-1]), programs_of("pandas") / "python"
    commands = [sys.executable, "-m", "gravida", "predict"], [python, HERE / "script.py"]
    print("| Rows | File MB | Seconds | Peak MB | Script's seconds | Its peak MB | Ratio |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([python, HERE / "model.py", "pandas"], cwd=folder, check=True)
        for rows in (size for size in SIZES if size <= asked.rows):
            table = folder / "table.csv"
            varied(rows).write_csv(table)
            runs = [
                [run([*command, table], folder, rows) for command in commands]
                for _ in range(asked.rounds)
            ]
            (seconds, peak), (its_seconds, its_peak) = np.median(runs, axis=0)
            print(
                f"| {rows:,} | {table.stat().st_size / 1e6:.1f} | {seconds:.1f} | {peak:.0f} "
                f"| {its_seconds:.1f} | {its_peak:.0f} | {its_seconds / seconds:.2f}× |"
            )
    return its_seconds / seconds


if __name__ == "__main__":
    main()
