import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

CHECKS = "not_a_server_error,response_schema_conformance,content_type_conformance"


# Senders are fuzzed apart from messages, so that no reading goes to a made-up destination.
@pytest.mark.parametrize("part", ["--exclude-path-regex", "--include-path-regex"])
@pytest.mark.timeout(1200)
def test_schemathesis_finds_no_server_error_and_no_mismatch(each_site, tmp_path, part):
    server = each_site.serve()
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    command += ["--header", f"Authorization: Bearer {server.admin.key}", part, "^/hl7/senders"]
    command += ["--checks", f"{CHECKS},status_code_conformance", "--seed", "1", "--no-color"]
    command += ["--phases", "examples,coverage,fuzzing", "--max-examples", "25"]
    # Given its own key's id, it would revoke it and test nothing more.
    (tmp_path / "schemathesis.toml").write_text(
        '[[operations]]\ninclude-name = "DELETE /keys/{id}"\nparameters = { id = "unknown" }\n'
    )
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-12000:]
    assert server.admin.get("/keys").status_code == 200
    assert "Unexpected" not in server.output
