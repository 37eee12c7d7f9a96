"""The protocols' pages are current. `python -m tests.interop.test_pages` rewrites their tables."""

import json
import re

import pytest

from gravida.clinical import diagnosis_codes, loinc, snomed
from gravida.clinical.selection_log import MAX_AGE_DAYS
from gravida.interop.cds_hooks.cards import OVERRIDE_REASONS
from gravida.interop.cds_hooks.prefetch import QUERIES
from tests.interop.records import ASSESS, SERVICE, resource_of
from tests.test_docs import ROOT, table, with_current


def by_value(mapping):
    groups = {}
    for key, value in mapping.items():
        groups.setdefault(value, []).append(key)
    return groups.items()


def inputs():
    kinds = {}
    for code, codes in by_value(loinc.LOINC):
        kind = f"`{code.field}`" + ("" if code.laboratory else ", capillary or meter")
        kind += f", {code.load} g" if code.load else ""
        unit = f" ({code.unit.name})" if code.unit else ""
        kinds.setdefault(kind, []).append(", ".join(codes) + unit)
    rows = [[kind, "; ".join(groups)] for kind, groups in kinds.items()]
    rows += [[f"An order for {load} g", code] for code, load in loinc.ORDER_LOADS.items()]
    rows.append(["Named, but not used", ", ".join(loinc.UNUSED_GLUCOSE)])
    return table(["Gives", "LOINC (expected unit)"], rows)


def look_alikes():
    rows = [[what, ", ".join(codes)] for what, codes in by_value(loinc.LOOK_ALIKES)]
    return table(["Is", "LOINC"], rows)


def diagnoses():
    def some(codes):
        first, rest = codes.split()[:3], len(codes.split()) - 3
        return ", ".join(first) + (f" and {rest} more" if rest > 0 else "")

    rows = [
        [
            f"`{meaning}`",
            ", ".join(diagnosis_codes.ICD_10_CODES.get(meaning, "").split()),
            some(codes),
        ]
        for meaning, codes in snomed.CONCEPTS.items()
    ]
    return table(["Means", "ICD-10, and every code under it", "SNOMED CT"], rows)


def ages():
    rows = [
        [days, ", ".join(f"`{one}`" for one in names)] for days, names in by_value(MAX_AGE_DAYS)
    ]
    return table(["Days", "Inputs"], sorted(rows))


def prefetch():
    return "".join(f"\n`{key}`\n\n```\n{query.template}\n```\n" for key, query in QUERIES.items())


def overrides():
    return table(["Code", "Display"], [[f"`{k}`", v] for k, v in OVERRIDE_REASONS.items()])


CODES, FHIR, CDS = (ROOT / f"docs/{name}.md" for name in ("codes", "fhir", "cds-hooks"))
GENERATED = dict.fromkeys((inputs, look_alikes, diagnoses), CODES) | {
    ages: ROOT / "docs/records.md",
    prefetch: CDS,
    overrides: CDS,
}


@pytest.mark.parametrize(("generate", "page"), GENERATED.items())
def test_a_generated_table_is_current(generate, page):
    assert page.read_text() == with_current(generate, page.read_text())


def test_every_loinc_code_has_its_check_digit():
    unused = (*loinc.LOOK_ALIKES, *loinc.UNUSED_GLUCOSE, *loinc.OTHER_TESTS, loinc.FASTING_STATUS)
    for code in (*loinc.LOINC, *unused, *loinc.ORDER_LOADS, *loinc.PRESSURE_PANELS):
        digits = [int(digit) for digit in reversed(code.replace("-", ""))]
        doubled = sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
        assert (sum(digits[::2]) + doubled) % 10 == 0, code


def example(page):
    return json.loads(re.search(r"<<'JSON'\n(.*?)\nJSON", page.read_text(), re.DOTALL)[1])


def test_the_examples_give_what_their_pages_say(server):
    reply = server.client.post(ASSESS, json=example(FHIR), params={"as-of": "2026-03-02"}).json()
    assert (
        resource_of(reply, "Observation")["valueCodeableConcept"]["text"] == "Gestational diabetes"
    )
    [card] = server.client.post(SERVICE, json=example(CDS)).json()["cards"]
    assert card["summary"] in CDS.read_text()


if __name__ == "__main__":
    for generate, page in GENERATED.items():
        page.write_text(with_current(generate, page.read_text()))
