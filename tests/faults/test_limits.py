"""More requests, more bytes and less speed than a server should put up with."""

import gzip
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psutil
import pytest

from tests.faults.conftest import PATIENT
from tests.harness import Site

pytestmark = pytest.mark.slow

MB = 1_000_000
ROUTES = ["/predict", "/predict/batch", "/datasets", "/fhir/RiskAssessment/$assess", "/keys"]


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    """A server that may take at most 1 GB more memory than it starts with."""
    with closing(Site(tmp_path_factory.mktemp("capped"))) as site:
        server = site.serve(max_requests=50)
        process = psutil.Process(server.process.pid)
        process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + 1000 * MB,) * 2)
        yield server
        assert server.client.post("/predict", json=PATIENT).status_code == 200
        assert "Unexpected" not in server.output


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=20)


def begin_post(server, route, header):
    connection = connect(server)
    key = f"Authorization: Bearer {server.admin.key}\r\nContent-Type: application/json"
    connection.sendall(f"POST {route} HTTP/1.1\r\nHost: x\r\n{key}\r\n{header}\r\n\r\n".encode())
    return connection


def test_overload_is_shed_and_slow_bodies_are_dropped(capped):
    assert capped.client.get("/models").status_code == 200
    with ExitStack() as stack:
        slow = [begin_post(capped, "/predict", "Content-Length: 9") for _ in range(50)]
        for connection in slow:
            stack.enter_context(connection)
        time.sleep(0.5)
        shed = capped.client.post("/predict", json=PATIENT)
        assert (shed.status_code, shed.headers["Retry-After"]) == (503, "1")
        assert {connection.recv(12) for connection in slow} == {b"HTTP/1.1 408"}


@pytest.mark.parametrize("route", [*ROUTES, "/cds-services/diabetes-risk", "/hl7"])
def test_a_huge_body_is_refused_before_it_is_sent(capped, route):
    with begin_post(capped, route, f"Content-Length: {10**10}") as connection:
        connection.sendall(b"[")
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_body_of_no_stated_length_is_cut_off(capped):
    endless = (b" " * MB for _ in range(30))
    assert capped.client.post("/predict/batch", content=endless).status_code == 413


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("body", "encoding"),
    [
        (b"[" * 400_000 + b"]" * 400_000, "identity"),
        (b'{"a":' * 900 + b"1" + b"}" * 900, "identity"),
        (gzip.compress(b" " * 10 * MB) * 80, "gzip"),
    ],
    ids=["very deep", "deep", "compressed"],
)
def test_nested_and_compressed_bodies_are_refused(capped, route, body, encoding):
    headers = {"Content-Type": "application/json", "Content-Encoding": encoding}
    assert capped.admin.post(route, content=body, headers=headers).is_client_error


def test_many_costly_batches_at_once_stay_within_memory(capped):
    client, headers = capped.client, {"Content-Type": "application/json"}
    bodies = [b"[%b{}]" % (b"{}," * 6 * MB), b"[%b{}]" % (b'{"age":30},' * 9_999)] * 20
    with ThreadPoolExecutor(40) as pool:
        statuses = set(
            pool.map(
                lambda body: (
                    client.post("/predict/batch", content=body, headers=headers).status_code
                ),
                bodies,
            )
        )
    assert {200, 413} <= statuses <= {200, 413, 503}


def test_endless_and_stalled_headers_end_the_connection(capped):
    with connect(capped) as endless, connect(capped) as stalled, connect(capped) as silent:
        stalled.sendall(b"GET /health HTTP/1.1\r\nHost")
        with pytest.raises(ConnectionError):
            endless.sendall(b"GET /health HTTP/1.1\r\nLong: " + b"a" * 50 * MB)
        assert (stalled.recv(12), silent.recv(12)) == (b"HTTP/1.1 408", b"")
