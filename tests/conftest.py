import gc
import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

from tests.harness import Site, postgres_programs, running_postgres
from tests.released import Released, unpack

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    gc.set_threshold(50_000, 20, 100)  # As the `gravida` command does.


def pytest_collection_finish():
    gc.freeze()  # What is imported by now is no garbage, and is slow to look through.


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """The slow tests, which measure and kill processes, start each as a user does."""
    Site.forks = not item.get_closest_marker("slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has everything that a test could need, so a skip there is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared():
    """The folder of real cohorts and public samples, which the project does not hold."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the cohorts and samples are not in ../shared")
    return folder


@pytest.fixture(scope="session")
def postgres():
    if not postgres_programs():
        pytest.skip("PostgreSQL is not installed")
    with running_postgres(fsync=False) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running, so it must close before other tests run."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def new_database_url(request):
    """Makes a test run on both databases. Call it for the URL of an empty one."""
    if request.param == "sqlite":
        return lambda: None
    return request.getfixturevalue("postgres").new_database


@pytest.fixture
def site(tmp_path):
    """A new installation on SQLite, with nothing running."""
    with closing(Site(tmp_path / "home")) as site:
        yield site


@pytest.fixture
def each_site(tmp_path, new_database_url):
    """A new installation on each database, with nothing running."""
    with closing(Site(tmp_path / "home", new_database_url())) as site:
        yield site


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A server on SQLite that all tests share, so none may change its active models."""
    with closing(Site(tmp_path_factory.mktemp("server"))) as site:
        yield site.serve()


@pytest.fixture(scope="session")
def each_server(request, tmp_path_factory, new_database_url):
    """A shared server on each database."""
    if url := new_database_url():
        with closing(Site(tmp_path_factory.mktemp("server"), url)) as site:
            yield site.serve()
    else:
        yield request.getfixturevalue("server")


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """A folder with the released package and its docs."""
    return unpack(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def released_on_sqlite(release, tmp_path_factory):
    return Released(release, tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def released(request, release, tmp_path_factory):
    """What the released code wrote on each database, and said of it."""
    if request.param == "sqlite":
        return request.getfixturevalue("released_on_sqlite")
    postgres = request.getfixturevalue("postgres")
    return Released(release, tmp_path_factory.mktemp("released"), postgres)


@pytest.fixture
def released_site(released, tmp_path):
    """A copy of that site which today's code has not yet opened, with nothing running."""
    with closing(released.copy(tmp_path / "home")) as site:
        yield site
