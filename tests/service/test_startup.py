import asyncio
import json
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import gravida.server  # noqa: F401  (it declares every table)
from gravida.auth import keys
from gravida.auth.audit import COMMAND_LINE
from gravida.auth.principal import Role
from gravida.platform.database import metadata
from gravida.records.task_tables import task_rules
from gravida.registry import store
from gravida.registry.tables import model_versions
from tests.harness import wait_until

PREGNANT = {"age": 30, "gestational_weeks": 12}


def test_the_printed_curl_line_works_and_the_key_is_shown_once(site):
    site.forks = False
    server = site.serve()
    [line] = re.findall(r"curl .*", server.output)
    answer = json.loads(subprocess.run(line, shell=True, capture_output=True, check=True).stdout)
    assert answer["action"] == "ogtt"
    assert answer["risk"]["algorithm"] == "cjaya-elm"
    assert {path.stat().st_mode & 0o777 for path in site.home.glob("*.db*")} == {0o600}
    server.stop()
    assert "gv_" not in site.serve().output


def test_processes_that_start_at_once_make_one_schema_and_one_key(each_site):
    for _ in range(2):
        each_site.start("keys", "list")
    with ThreadPoolExecutor() as pool:
        servers = list(pool.map(lambda _: each_site.serve(), range(2)))
    assert [process.wait() for process in each_site.processes[:2]] == [0, 0]
    assert sum("admin key" in server.output for server in servers) == 1
    assert [len(m["versions"]) for m in servers[0].client.get("/models").json()["models"]] == [1, 1]


def test_the_migrations_make_the_declared_schema(each_site):
    ours = {"include_name": lambda name, kind, _: kind != "table" or name in metadata.tables}
    with each_site.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection, opts=ours), metadata) == []


def test_a_lone_insert_leaves_later_transactions_whole(each_site):
    database = each_site.database
    asyncio.run(database.append(task_rules, [("any",)], ["rules"]))
    with pytest.raises(ZeroDivisionError), database.write() as connection:
        keys.create(connection, COMMAND_LINE, "undone", Role.CLIENT)
        raise ZeroDivisionError
    with database.read() as connection:
        assert keys.every(connection) == []


def test_a_candidate_is_for_admins_until_promoted_and_survives_an_upgrade(each_site):
    server = each_site.serve()
    with each_site.database.write() as connection:
        store.register(connection, COMMAND_LINE, "gdm", store.load(connection, "gdm", 1), "trained")

    def version(server):
        return server.client.post("/predict", json=PREGNANT).json()["risk"]["version"]

    assert version(server) == 1
    assert server.clinician.post("/predict?model=gdm&version=2", json=PREGNANT).status_code == 403
    trial = server.admin.post("/predict?model=gdm&version=2", json=PREGNANT).json()
    assert server.admin.get(f"/predictions/{trial['id']}").json()["live"] is False

    with each_site.database.write() as connection:
        store.activate(connection, COMMAND_LINE, "gdm", 2, "Local data.")
        # The next start now finds bundled models that it has not seen, as after an upgrade.
        connection.execute(model_versions.update().values(made_by=None))
    wait_until(lambda: version(server) == 2, seconds=2)
    upgraded = each_site.serve()
    assert version(upgraded) == 2
    statuses = [one["status"] for one in upgraded.client.get("/models/gdm").json()["versions"]]
    assert statuses == ["retired", "active", "candidate"]


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"guideline": "acog"}, "guideline must be one of"),
        ({"screen_threshold": 120}, "GRAVIDA_SCREEN_THRESHOLD"),
        ({"database_url": "mysql://user:secret@localhost/x"}, "GRAVIDA_DATABASE_URL"),
    ],
)
def test_a_bad_setting_stops_the_server_with_one_line(site, setting, words):
    done = site.run("serve", check=False, **setting)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1
    assert words in line
    assert "secret" not in line


def test_a_postgresql_database_that_cannot_be_set_up_is_told_in_one_line(site, postgres):
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
        connection.execute("CREATE ROLE stranger LOGIN")
    stranger = url.replace("gravida@", "stranger:secret@")
    for wrong, words in ((stranger, "permission denied"), (f"{url}?ssl=true", '"ssl"')):
        [line] = site.run("keys", "list", check=False, database_url=wrong).stderr.splitlines()
        assert words in line and "secret" not in line


def test_a_busy_port_does_not_spend_the_first_key(site):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = site.run("serve", "--port", taken.getsockname()[1], check=False)
    assert "Try another --port" in done.stderr
    assert "admin key" in site.serve().output


def test_a_database_from_a_later_release_is_left_alone(site):
    with site.database.write() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    assert "newer Gravida" in site.run("keys", "list", check=False).stderr


def test_the_server_loads_no_training_library(site):
    code = "import sys, gravida.cli, gravida.server as s; s.create_app(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], env=site.env, text=True).split()
    assert "gravida.server" in loaded
    assert not {
        "sklearn",
        "scipy",
        "matplotlib",
        "polars",
        "dbos",
        "gravida.learn.estimators",
    } & set(loaded)
