"""The `gravida` command. Each command imports what it needs when it runs, so all start quickly."""

import gc
import os
import sys

import typer
from pydantic import ValidationError

from gravida.cli import (
    backup,
    data,
    demo,
    keys,
    models,
    predict,
    restore,
    serve,
    study,
    train,
    worker,
)
from gravida.platform.errors import GravidaError, Outage, as_option

app = typer.Typer(
    help="Clinical decision support for diabetes and gestational diabetes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    serve.serve,
    demo.demo,
    worker.worker,
    predict.predict,
    train.train,
    study.study,
    backup.backup,
    backup.migrate_to,
):
    app.command()(command)
app.add_typer(keys.app, name="keys")
app.add_typer(models.app, name="models")
app.add_typer(data.app, name="data")
app.add_typer(restore.app, name="restore")


def main() -> None:
    # Work is spread over cores in small pieces, and a pool of BLAS threads only gets in the way.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and little garbage. Looking for it would take a tenth of a start.
    gc.set_threshold(50_000, 20, 100)
    try:
        app()
    except Outage as error:
        sys.exit(f"Error: {error.cause}")
    except GravidaError as error:
        sys.exit(f"Error: {error.words(as_option)}")
    except OSError as error:
        sys.exit(f"Error: {error}")
    except ValidationError as error:
        fault = error.errors()[0]
        name = ".".join(map(str, fault["loc"]))
        message = fault["msg"].removeprefix("Value error, ")
        sys.exit(f"Error: {name}: {message}" if name else f"Error: {message}")
