import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.timeout(1200)
def test_schemathesis_finds_no_server_error_and_no_mismatch(each_site, tmp_path):
    server = each_site.serve()
    checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    command += ["--header", f"Authorization: Bearer {server.admin.key}"]
    command += ["--checks", f"{checks},status_code_conformance", "--seed", "1", "--no-color"]
    # The stateful phase would revoke its own key, and set laboratory destinations to deliver to.
    command += ["--phases", "examples,coverage,fuzzing", "--max-examples", "25"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:]
    assert server.admin.get("/keys").status_code == 200
    assert "Unexpected" not in server.output
