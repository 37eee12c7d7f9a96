from contextlib import closing

import pytest

from tests.harness import Site, free_port
from tests.interop.hl7.lab import Destination, Lab


def serve_mllp(site, *args, mllp_port=None, **settings):
    port = mllp_port or free_port()
    quick = {"hl7_retry_seconds": 0.05}
    server = site.serve("--mllp-port", port, *args, **quick | settings)
    server.mllp_port = port
    return server


@pytest.fixture(scope="session")
def listen():
    """Starts a server on a site, with MLLP on `.mllp_port`."""
    return serve_mllp


@pytest.fixture(scope="session")
def hl7_server(tmp_path_factory, new_database_url):
    with closing(Site(tmp_path_factory.mktemp("hl7"), new_database_url())) as site:
        server = serve_mllp(site, patient_system="NORTH", time_zone="UTC")
        yield server
        assert "Unexpected" not in server.output, server.output


@pytest.fixture
def lab(hl7_server):
    return Lab(hl7_server)


@pytest.fixture
def destination():
    with Destination() as destination:
        yield destination
