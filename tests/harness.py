"""Real servers and real databases for tests and benchmarks."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import httpx
import psycopg

from gravida.auth import keys
from gravida.auth.audit import COMMAND_LINE
from gravida.auth.principal import Role
from gravida.platform.database import Database
from gravida.platform.settings import Settings
from tests.forked import Forked


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=60, what="the condition"):
    """Poll until `condition()` is truthy, and return its value."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.02)
    return result


class Site:
    """One installation: a data folder, a database, and the processes started on them."""

    forks = False
    """Whether its commands skip their imports by being `Forked`."""

    def __init__(self, home, database_url=None, **settings):
        self.home = Path(home)
        self.home.mkdir(parents=True, exist_ok=True)
        self.settings = Settings(home=home, database_url=database_url)
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("GRAVIDA_")}
        self.env |= _variables(home=home, database_url=database_url or "", **settings)
        self.processes = []
        self.clients = []

    @cached_property
    def database(self):
        return Database.open(self.settings)

    def new_key(self, role, name=None):
        with self.database.write() as connection:
            return keys.create(connection, COMMAND_LINE, name or role, Role(role))

    def run(self, *args, check=True, **settings):
        """Run a `gravida` command to its end."""
        with tempfile.TemporaryDirectory() as folder:
            outputs = Path(folder, "stdout"), Path(folder, "stderr")
            status = self._start(args, settings, *outputs).wait()
            done = subprocess.CompletedProcess(args, status, *(one.read_text() for one in outputs))
        assert not check or done.returncode == 0, done.stderr
        return done

    def start(self, *args, **settings):
        """Start a `gravida` command in a process group of its own, with its output in `.log`."""
        log = self.home / f"{args[0]}-{secrets.token_hex(4)}.log"
        process = self._start(args, settings, log, log)
        process.log = log
        self.processes.append(process)
        return process

    def _start(self, args, settings, stdout, stderr):
        args, env = list(map(str, args)), self.env | _variables(**settings)
        is_this_code = env.get("PYTHONPATH") == os.environ.get("PYTHONPATH")
        with stdout.open("a") as out, stderr.open("a") as err:
            # With `--workers`, the server uses `multiprocessing` itself.
            if self.forks and is_this_code and "--workers" not in args:
                return Forked(args, env, stdout, stderr)
            return subprocess.Popen(
                [sys.executable, "-m", "gravida", *args],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )

    def serve(self, *args, worker=False, port=None, **settings):
        """Start a server, and return once it is ready. `settings` are GRAVIDA_* in lower case."""
        port = port or free_port()
        flag = "--worker" if worker else "--no-worker"
        server = Server(self, self.start("serve", "--port", port, flag, *args, **settings), port)
        wait_until(server.is_ready, what="the server to be ready")
        return server

    def close(self):
        for client in self.clients:
            client.close()
        for process in self.processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()  # One that was forked just now has no group yet.
            process.wait()
        if "database" in self.__dict__:
            self.database.close()


class Server:
    """A running server, with an HTTP client for each role."""

    def __init__(self, site, process, port):
        self.site, self.process, self.port = site, process, port
        self.url = f"http://127.0.0.1:{port}"
        self.anonymous = self.with_key(None)

    def with_key(self, key):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        client = httpx.Client(
            base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False
        )
        client.key = key
        self.site.clients.append(client)
        return client

    @cached_property
    def client(self):
        return self.with_key(self.site.new_key("client").key)

    @cached_property
    def integration(self):
        return self.with_key(self.site.new_key("integration").key)

    @cached_property
    def clinician(self):
        return self.with_key(self.site.new_key("clinician").key)

    @cached_property
    def admin(self):
        return self.with_key(self.site.new_key("admin").key)

    @property
    def output(self):
        return self.process.log.read_text()

    def is_ready(self):
        assert self.process.poll() is None, f"the server stopped:\n{self.output}"
        with suppress(httpx.TransportError):
            return self.anonymous.get("/ready").status_code == 200
        return False

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()


def _variables(**settings):
    return {f"GRAVIDA_{name.upper()}": str(value) for name, value in settings.items()}


def postgres_programs():
    """The folder of PostgreSQL's server programs, or None. Debian keeps them off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    found = debian[-1] if debian else shutil.which("pg_ctl")
    return Path(found).parent if found else None


class Postgres:
    """A private PostgreSQL cluster on loopback, which a test may stop and start."""

    def __init__(self, folder, fsync=True):
        """Without `fsync` it loses nothing when killed, but would if the machine stopped."""
        self._fsync = "on" if fsync else "off"
        self.data = folder / "data"
        self.port = free_port()
        self.user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        if self.user:
            shutil.chown(folder, self.user)
        self._run("initdb", "--username=gravida", "--auth=trust", "--encoding=UTF8", "--no-sync")

    def _run(self, program, *args):
        command = [postgres_programs() / program, "-D", self.data, *args]
        subprocess.run(command, user=self.user, cwd="/", check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c max_connections=200"
        options += f" -c fsync={self._fsync}"
        self._run("pg_ctl", "start", "--wait", "-o", options, "-l", self.data.parent / "log")

    def stop(self, mode="immediate"):
        if (self.data / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def new_database(self, copy_of="template1"):
        """The URL of a new database: empty, or a copy of the one at another URL."""
        server, name = f"postgresql://gravida@127.0.0.1:{self.port}", f"t{secrets.token_hex(6)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {copy_of.rpartition('/')[2]}")
        return f"{server}/{name}"


@contextmanager
def running_postgres(fsync=True):
    with tempfile.TemporaryDirectory(prefix="gravida-postgres-") as folder:
        cluster = Postgres(Path(folder), fsync)
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.stop()
