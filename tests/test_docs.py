"""The docs say what the source does. `python -m tests.test_docs` rewrites the generated tables."""

import re
from pathlib import Path

import pytest

from gravida.clinical import guidelines as g
from gravida.clinical import pathway_rules as rules
from gravida.clinical.answer import TEST_LABELS
from gravida.clinical.fields import FIELDS, label
from gravida.clinical.units import MG_DL, MMOL_L, MMOL_MOL, PERCENT
from gravida.platform.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def table(headers, rows):
    lines = [headers, ["---"] * len(headers), *rows]
    return "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines)


def merged(rows):
    """Rows that differ only in their first cell, as one."""
    names = {}
    for name, *rest in rows:
        names.setdefault(tuple(rest), []).append(name)
    return [[", ".join(group), *rest] for rest, group in names.items()]


def pair(cut):
    if cut is None:
        return ""
    if PERCENT in cut.published:
        return f"{cut.published[PERCENT]} / {cut.published[MMOL_MOL]}"
    return f"{cut.published.get(MG_DL, '–')} / {cut.published[MMOL_L]}"


def thresholds():
    draws, guidelines = list(g.CARPENTER_COUSTAN_1982.draws), g.GUIDELINES.values()
    tests = [
        [
            f"`{one.name}` ({one.title})",
            f"{load} g",
            *(pair(test.draws.get(name)) for name in draws),
            test.needed,
            "any time" if one.applies_early else "from 24 weeks",
        ]
        for one in guidelines
        for load, test in one.tests.items()
    ]
    tests += [
        [
            f"`{one.name}`, with no screen",
            "75 g",
            *(pair(test.draws.get(name)) for name in draws),
            test.needed,
            "from 24 weeks",
        ]
        for one in guidelines
        if (test := one.one_step_test)
    ]
    bands = {
        "Diabetes, under every guideline": g.DIABETES,
        "Raised for pregnancy": g.PREGNANCY_FLAG | {"random_glucose": g.RANDOM_IN_PREGNANCY},
        "Over target, with gestational diabetes": g.GDM_TARGETS,
    }
    prediabetes = {f"`{one.name}`": one.bands for one in guidelines}
    prediabetes |= {
        f"`{one.name}`, after gestational diabetes": one.bands_after_gdm
        for one in guidelines
        if one.bands_after_gdm
    }

    def rows(ranges):
        return merged(
            [name, *map(pair, map(cuts.get, g.DIABETES))] for name, cuts in ranges.items()
        )

    ranges = rows(bands) + [[f"Prediabetes: {names}", *rest] for names, *rest in rows(prediabetes)]
    headers = ["Gestational diabetes", "Load", *map(label, draws), "Values needed", "Applies"]
    return table(headers, merged(tests)) + "\n" + table(["Range", *map(label, g.DIABETES)], ranges)


def pathways():
    sets = {"An ADA factor": rules.ADA_FACTORS, "A NICE factor": rules.NICE_FACTORS}

    def any_of(criteria):
        groups = [
            group for group in criteria if not any(set(other) < set(group) for other in criteria)
        ]
        return "; ".join(
            " with ".join(f"`{one.field}` {one.words}".strip() for one in group) for group in groups
        )

    def who(kind, rule):
        named = [name for name, criteria in sets.items() if set(criteria) <= set(rule.criteria)]
        rest = [one for one in rule.criteria if not any(one in sets[name] for name in named)]
        usual = "Everyone" if kind == "gdm_test" else "After gestational diabetes"
        return "; ".join(filter(None, [*named, any_of(rest)])) or usual

    def test(rule):
        others = [f"{TEST_LABELS[one]} at a `{site}` site" for site, one in rule.site_tests.items()]
        others += [f"{TEST_LABELS[one]} if late" for one in [rule.late_test] if one]
        others += [f"{TEST_LABELS[one]} will do if late" for one in [rule.late_alternative] if one]
        return "; ".join([TEST_LABELS[rule.test], *others])

    alike = {}
    for name, pathway in rules.PATHWAYS.items():
        steps = {
            "early_test": pathway.early,
            "gdm_test": pathway.gdm,
            "postpartum_test": [pathway.postpartum],
            "periodic_test": [pathway.periodic],
        }
        offers = [(kind, rule) for kind, options in steps.items() for rule in options]
        cells = tuple((who(kind, rule), test(rule), rule.window.words) for kind, rule in offers)
        alike.setdefault(cells, {})[f"`{name}`"] = tuple(rule.source for _, rule in offers)

    rows = []
    for cells, sources in alike.items():
        names = ", ".join(sources)
        for step, *cited in zip(cells, *sources.values(), strict=True):
            rows.append([names, *step, "; ".join(dict.fromkeys(cited))])
            names = ""
    factors = "".join(f"- **{name}** is any of: {any_of(one)}.\n" for name, one in sets.items())
    return table(["Guideline", "Who", "Test", "When", "Source"], rows) + "\n" + factors


def fields():
    def possible(field):
        words = {"text": "text", "flag": "true or false", "choice": " or ".join(field.choices)}
        words["date"] = "an ISO date" + " or time" * (field.name == "observed_at")
        return words.get(field.kind) or f"{field.low:g} to {field.high:g}"

    def named(field):
        is_plain = field.label.lower() == field.name.replace("_", " ")
        return f"`{field.name}`" + ("" if is_plain else f" ({field.label})")

    rows = merged(
        [named(field), possible(field), ", ".join(unit.name for unit in field.units)]
        for field in FIELDS.values()
    )
    return table(["Field", "Possible", "Units, the default first"], rows)


GENERATED = {
    thresholds: ROOT / "docs/guidelines.md",
    pathways: ROOT / "docs/pathways.md",
    fields: ROOT / "docs/api.md",
}


def with_current(generate, text):
    name = generate.__name__
    before, rest = text.split(f"<!-- {name} -->")
    return f"{before}<!-- {name} -->\n{generate()}{rest[rest.index(f'<!-- /{name} -->') :]}"


@pytest.mark.parametrize(("generate", "page"), GENERATED.items())
def test_a_generated_table_is_current(generate, page):
    assert page.read_text() == with_current(generate, page.read_text())


def test_every_setting_is_documented():
    settings = {f"GRAVIDA_{name.upper()}" for name in Settings.model_fields}
    documented = {name for page in PAGES for name in re.findall(r"GRAVIDA_\w+", page.read_text())}
    assert settings == documented


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text()


def test_each_hazard_names_tests_that_exist():
    sources = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    defined = set(re.findall(r"^(?:async )?def (test_\w+)", sources, re.MULTILINE))
    _, _, *hazards = re.findall(r"^\|.*", (ROOT / "docs/safety.md").read_text(), re.MULTILINE)
    assert hazards
    for hazard in hazards:
        named = set(re.findall(r"`(test_\w+)`", hazard))
        assert named and named <= defined, hazard


if __name__ == "__main__":
    for generate, page in GENERATED.items():
        page.write_text(with_current(generate, page.read_text()))
