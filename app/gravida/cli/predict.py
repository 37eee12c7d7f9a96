"""`gravida predict`."""

import gc
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gravida.cli import table_options as table
from gravida.platform.errors import Invalid
from gravida.tabular.mapping import Mapping

if TYPE_CHECKING:
    import polars as pl

    from gravida.clinical.assess import Models
    from gravida.platform.settings import Settings
    from gravida.tabular.scoring import PatientTable


def predict(
    file: table.TableFile,
    guideline: Annotated[str | None, typer.Option(help="The site's own if left out.")] = None,
    model: Annotated[
        str | None, typer.Option(help="Left out: gdm if she is pregnant, else diabetes.")
    ] = None,
    version: Annotated[int | None, typer.Option(min=1, help="The active one if left out.")] = None,
    output: Annotated[
        Path | None,
        typer.Option(dir_okay=False, help="Write a file for Excel, .xlsx or .csv, and not stdout."),
    ] = None,
    column: table.Column = None,
    unit: table.Unit = None,
    set_: table.Set = None,
    ignore: table.Ignore = None,
    require: table.Require = None,
    missing: table.Missing = None,
    sheet: table.Sheet = None,
    encoding: table.Encoding = None,
) -> None:
    """Assess each row of a table, and write it to stdout as CSV with the answers beside it.

    Needs no server and logs nothing. A cell or a row that cannot be read is told under `error`.
    """
    from rich.console import Console
    from rich.progress import Progress

    from gravida.clinical.dates import Today
    from gravida.clinical.outcome_rules import site_guideline
    from gravida.platform.clock import Clock
    from gravida.platform.settings import Settings
    from gravida.tabular.bulk import answer_table
    from gravida.tabular.output import results_frame
    from gravida.tabular.scoring import read_patients

    if output and output.suffix.lower() not in (".csv", ".xlsx"):
        raise Invalid("The output's name must end in .xlsx or .csv.")
    if output and output.exists() and output.samefile(file):
        raise Invalid("The output would replace the table itself: give it another name.")
    settings = Settings()
    rules = site_guideline(settings, guideline)
    mapping = Mapping.of(
        column=column,
        unit=unit,
        set=set_,
        ignore=ignore,
        require=require,
        missing=missing,
        sheet=sheet,
        encoding=encoding,
    )
    models = _models(settings, model, version)
    gc.freeze()  # Rows make many objects and no cycles, so collections would only cost time.
    gc.set_threshold(200_000)

    console = Console(stderr=True)
    hidden = sys.stdout.isatty() and not output  # The rows themselves show the progress.
    counts: Counter[str] = Counter()
    with Progress(console=console, redirect_stdout=False, disable=hidden) as progress:
        task = progress.add_task("Reading", total=None)
        clock = Clock(settings.time_zone)
        patients = read_patients(
            table.read_file(file), mapping, models, Today(clock.today(), clock.zone)
        )
        progress.update(task, description="Assessing", total=len(patients))

        def counted() -> Iterator["pl.DataFrame"]:
            for places, answers in answer_table(patients, models, rules):
                yield results_frame(patients, places, answers)
                counts.update(
                    error=answers["error"].count(), critical=int(answers["critical"].sum())
                )
                progress.advance(task, len(answers))

        _write(patients, counted(), output)
        progress.update(task, completed=len(patients))
    table.print_report(patients.report)
    for column_name, what in (("error", "an error"), ("critical", "a CRITICAL value")):
        if count := counts[column_name]:
            print(f"Rows with {what}: {count:,}. See the column {column_name}.", file=sys.stderr)


def _write(patients: "PatientTable", frames: Iterable["pl.DataFrame"], path: Path | None) -> None:
    from concurrent.futures import ThreadPoolExecutor
    from contextlib import nullcontext

    from gravida.tabular import output

    if path and path.suffix.lower() == ".xlsx":
        path.write_bytes(output.as_workbook(patients, list(frames)))
        return
    with path.open("wb") if path else nullcontext(sys.stdout.buffer) as stream:
        stream.write(output.BOM * bool(path) + output.csv_header(patients))
        # polars lets go of the GIL, so one block is written while the next is assessed.
        with ThreadPoolExecutor(1) as writer:
            writing = None
            for frame in frames:
                if writing:
                    writing.result()
                writing = writer.submit(lambda rows: stream.write(output.as_csv(rows)), frame)
            if writing:
                writing.result()


def _models(settings: "Settings", name: str | None, number: int | None) -> "Models":
    """The site's models. With no site yet, the bundled ones, and no database is left behind."""
    from contextlib import closing
    from tempfile import TemporaryDirectory

    from gravida.platform.database import Database
    from gravida.registry.loaded import LoadedModels
    from gravida.registry.store import register_bundled

    with TemporaryDirectory(prefix="gravida-") as folder:
        if not (settings.database_url or settings.sqlite_path.exists()):
            settings = settings.model_copy(update={"home": Path(folder)})
        with closing(Database.open(settings)) as database:
            with database.write() as connection:
                register_bundled(connection)
            loaded_models = LoadedModels(database)
            loaded_models.refresh()
            return loaded_models.choose(name, number).models
