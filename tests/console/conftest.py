from contextlib import closing
from pathlib import Path

import pytest

from tests.harness import Site

AXE = Path(__file__).parent / "node/node_modules/axe-core/axe.min.js"


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """A server that one file's tests have to themselves, so they can see it empty or change it."""
    with closing(Site(tmp_path_factory.mktemp("clinic"))) as site:
        yield site.serve()


@pytest.fixture
def open_console(browser):
    """Signs in by keyboard. The test fails on a script error, a CSP report or an outside call."""
    contexts, complaints = [], []

    def sign_in(server, key, **options):
        permissions = ["clipboard-read", "clipboard-write"]
        context = browser.new_context(base_url=server.url, permissions=permissions, **options)
        contexts.append(context)
        context.set_default_timeout(30_000)
        page = context.new_page()
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("console", lambda m: "Content Security" in m.text and complaints.append(m.text))
        page.on("request", lambda r: server.url not in r.url and complaints.append(r.url))
        page.on("response", lambda r: r.status >= 500 and complaints.append(r.url))
        page.goto("/")
        page.get_by_label("Your key").fill(key)
        page.keyboard.press("Enter")
        page.wait_for_url("/")
        return page

    yield sign_in
    for context in contexts:
        context.close()
    assert not complaints


@pytest.fixture(scope="session")
def inspect_page():
    """Checks a page: axe-core, no markup let in, and no sideways scroll on a phone."""
    if not AXE.exists():
        pytest.skip("axe-core is not installed: run npm install in tests/console/node")
    source = AXE.read_text()

    def inspect(page):
        page.wait_for_load_state()
        assert page.locator("#injected").count() == 0
        if not page.evaluate("'axe' in window"):
            page.evaluate(source)
        violations = page.evaluate(
            """async () => (await axe.run({resultTypes: ["violations"], preload: false}))
            .violations.map(v => [v.id, v.impact, v.nodes.map(node => node.html.slice(0, 120))])"""
        )
        assert not violations, page.url
        size = page.viewport_size
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, page.url
        page.set_viewport_size(size)

    return inspect
