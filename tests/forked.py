"""`gravida` commands in real processes, forked from one that has done the server's imports.

Importing takes most of a start, and the tests start some 200 processes.
"""

import multiprocessing
import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import wait
from subprocess import TimeoutExpired

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        *("gravida.cli", "gravida.cli.upgrade", "gravida.server"),
        *("alembic.command", "psycopg", "uvicorn", "uvloop"),
    ]
)
_lock = threading.Lock()
"""An exit status can be read only once, and a start reads those of the other processes."""


class Forked:
    """As much of `subprocess.Popen` as the tests use. `stdout` and `stderr` are paths."""

    def __init__(self, args, env, stdout, stderr):
        self.args = args
        self._process = _context.Process(target=_main, args=(args, env, stdout, stderr))
        with _lock:
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        with _lock:
            return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        if self.poll() is None and not wait([self._process.sentinel], timeout):
            raise TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _main(args, env, stdout, stderr):
    from gravida.cli import main

    os.setsid()
    for number, path in enumerate((os.devnull, stdout, stderr)):
        os.dup2(os.open(path, os.O_RDWR | os.O_APPEND), number)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["gravida", *args]
    main()
