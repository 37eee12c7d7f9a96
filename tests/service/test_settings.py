import pytest

from tests.harness import Site


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_requests", "hunter2"),
        ("retention_days", "hunter2"),
        ("worker_niceness", "hunter2"),
        ("cds_origins", '["hunter2"]'),
        ("cds_clients", "{hunter2"),
    ],
)
def test_a_bad_setting_is_named_in_one_line_before_anything_is_made(tmp_path, name, value):
    done = Site(tmp_path).run("serve", check=False, **{name: value})
    [line] = done.stderr.splitlines()
    assert line.startswith(f"Error: GRAVIDA_{name.upper()}")
    assert "hunter2" not in line
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (1, "", [])
