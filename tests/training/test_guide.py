"""Runs the commands of docs/retraining.md, as written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.training.support import EAGER, ok

GUIDE = Path(__file__).parents[2] / "docs" / "retraining.md"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_guide_leads_from_a_spreadsheet_to_a_promoted_model(site, tmp_path):
    server = site.serve(worker=True, **EAGER)
    script = "\n".join(re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.S))
    path = f"{Path(sys.executable).parent}{os.pathsep}{site.env['PATH']}"
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script.replace("http://127.0.0.1:8000", server.url)],
        cwd=tmp_path,
        env=site.env | {"PATH": path, "no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "gdm v2 is active." in done.stdout and "gdm v1 is active again." in done.stdout
    versions = ok(server.admin.get("/models/gdm"))["versions"]
    assert [(one["origin"], one["status"]) for one in versions] == [
        ("bundled", "retired"),
        ("trained", "retired"),
        ("recalibrated", "candidate"),
        ("trained", "active"),
    ]
