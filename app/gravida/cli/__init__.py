"""The `gravida` command. Each command imports what it needs when it runs, so all start quickly."""

import sys

import typer
from pydantic import ValidationError

from gravida.cli import keys, serve
from gravida.errors import GravidaError

app = typer.Typer(
    help="Clinical decision support for diabetes and gestational diabetes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(serve.serve)
app.add_typer(keys.app, name="keys")


def _WIRING() -> None:
    import importlib

    for name in ("worker", "predict", "train", "models", "study", "data", "backup"):
        try:
            module = importlib.import_module(f"gravida.cli.{name}")
            if hasattr(module, "app"):
                app.add_typer(module.app, name=name)
            else:
                app.command()(getattr(module, name))
        except ModuleNotFoundError:
            pass
        except Exception as error:
            print(f"NOT WIRED {name}: {error!r}", file=sys.stderr)


_WIRING()


def main() -> None:
    try:
        app()
    except (GravidaError, OSError) as error:
        sys.exit(f"Error: {error}")
    except ValidationError as error:
        fault = error.errors()[0]
        name = ".".join(map(str, fault["loc"]))
        name = f"GRAVIDA_{name.upper()}" if error.title.endswith("Settings") else name
        message = fault["msg"].removeprefix("Value error, ")
        sys.exit(f"Error: {name}: {message}" if name else f"Error: {message}")
