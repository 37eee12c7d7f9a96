"""The gate's rules, on models trained from simulated women."""

import numpy as np
import polars as pl
import pytest

from gravida.auth.audit import COMMAND_LINE, events
from gravida.clinical.patient import parse_patient
from gravida.platform.errors import Conflict
from gravida.platform.paging import PageQuery
from gravida.registry import store
from gravida.registry.datasets import store as datasets
from gravida.registry.documents import export_document, import_document
from gravida.registry.gate import review
from gravida.registry.promotion import Promotion, promote
from gravida.registry.tables import model_versions
from gravida.registry.training.out_of_fold import fair_risks, load
from gravida.scoring.metrics import observed_over_expected
from gravida.tabular.cohort import Cohort
from tests.training.support import (
    SITE,
    patients,
    shuffled,
    store_table,
    table,
    train_here,
    with_prevalence,
)


def codes(database, version, dataset_id=None, model="gdm"):
    return {one.code for one in review(database, SITE, model, version, dataset_id).refusals}


def activate(database, version, **options):
    return promote(
        database, SITE, COMMAND_LINE, "gdm", version, Promotion(reason="A test.", **options)
    )


def document(database, version):
    with database.read() as connection:
        return store.load(connection, "gdm", version)


def latest(database, action):
    with database.read() as connection:
        return events(connection, action, PageQuery()).items[0].details


def test_shuffled_labels_are_refused_until_overridden(database):
    version = train_here(database, shuffled(table()))
    for options in ({}, {"confirm": True}):
        with pytest.raises(Conflict, match="no better than chance") as refusal:
            activate(database, version, **options)
    assert refusal.value.details["gate"]["candidate"]["auc"]["low"] <= 0.5
    assert latest(database, "promotion.refused")["gate"] == refusal.value.details["gate"]
    activate(database, version, override=True)
    assert "no_better_than_chance" in latest(database, "model.promoted")["overridden"]


def test_a_plain_retrain_passes_and_claims_no_rule_that_was_not_stated(database):
    version = train_here(database, table())
    found = activate(database, version)
    assert found.passed and found.active.rows == found.candidate.rows == 1200
    assert found.candidate.auc == document(database, version).card.overall.model.auc
    outcome = document(database, version).meaning.outcome
    assert outcome == "gestational diabetes as this site diagnoses it"


def test_the_active_version_is_not_scored_on_rows_that_it_learned_from(database):
    women = table()
    activate(database, train_here(database, women))
    twin = review(database, SITE, "gdm", train_here(database, women))
    assert twin.passed and twin.auc_difference.value == 0

    # The same rows are known in another order, among more rows, beside another column.
    more = pl.concat([women, table(600, seed=5)]).with_columns(waist=90).reverse()
    activate(database, later := train_here(database, women))
    with database.read() as connection:
        own = load(connection, "gdm", later)
    cohort = Cohort.from_patients(map(parse_patient, patients(more)), more["outcome"], "more")
    risks = fair_risks(document(database, later), own, cohort, SITE.guideline)[::-1]
    assert np.mean(risks[:1200] == own.risks) > 0.99


@pytest.mark.parametrize("seed", [0, 3], ids=["the same table", "another table"])
def test_recalibrating_does_not_let_a_network_be_scored_on_rows_that_it_learned_from(
    database, seed
):
    trained = activate(database, train_here(database, table(800))).candidate
    version = train_here(database, table(800, seed), recalibrate=True)
    found = activate(database, version, override=True)
    assert found.auc_difference.value == pytest.approx(0, abs=0.01)
    card = document(database, version).card
    assert card.overall.model.auc == found.candidate.auc

    twin = review(database, SITE, "gdm", train_here(database, table(800)))
    assert twin.passed and twin.active.auc.value == pytest.approx(trained.auc.value, abs=0.01)


def test_a_clearly_worse_model_is_refused(database):
    activate(database, train_here(database, table()))
    assert "worse_than_active" in codes(database, train_here(database, table(), inputs=["bmi"]))


def test_too_few_cases_are_refused_however_often_each_woman_appears(database):
    women = table(150)
    assert 10 <= women["outcome"].sum() < 30
    assert "too_few" in codes(database, train_here(database, pl.concat([women] * 3)))


def test_a_changed_outcome_needs_confirming_and_is_then_inherited(database):
    words = "gestational diabetes by the IADPSG rule"
    version = train_here(database, table(), outcome=words)
    found = review(database, SITE, "gdm", version)
    assert [one.code for one in found.refusals] == ["changed_outcome"]
    assert found.active.rows == 1200 and "though it predicts" in found.notes[0]
    worse = train_here(database, table(), outcome=words, inputs=["bmi"])
    assert "worse_than_active" in codes(database, worse)
    with pytest.raises(Conflict, match="confirm"):
        activate(database, version)
    activate(database, version, confirm=True)
    assert document(database, train_here(database, table())).meaning.outcome == words


def test_pregnant_women_do_not_pass_for_the_diabetes_model(database):
    version = train_here(database, table(), model="diabetes")
    assert "changed_outcome" in codes(database, version, model="diabetes")
    assert review(database, SITE, "diabetes", version).active is None


def test_a_table_rich_in_cases_needs_its_true_prevalence(database):
    rich = with_prevalence(table(3000), 0.55)
    assert "changed_prevalence" in codes(database, train_here(database, rich))
    assert codes(database, train_here(database, rich, prevalence=0.14)) == set()


def test_recalibration_fits_a_site_with_three_times_the_prevalence(database):
    bundled = document(database, 1)
    seen, untouched = (with_prevalence(table(8000, s), 3 * bundled.prevalence) for s in (1, 2))
    version = train_here(database, seen, recalibrate=True)
    assert codes(database, version) == {"changed_prevalence"}
    activate(database, version, confirm=True)

    women = map(parse_patient, patients(untouched))
    cohort = Cohort.from_patients(women, untouched["outcome"], "untouched")
    before, after = (
        observed_over_expected(cohort.outcome, fair_risks(one, None, cohort, SITE.guideline)).value
        for one in (bundled, document(database, version))
    )
    assert before > 1.25 and 0.9 <= after <= 1.1


def test_an_imported_model_is_judged_on_a_dataset_and_not_by_its_card(database):
    exported = export_document(database, COMMAND_LINE, "gdm", train_here(database, table(3000)))
    version = import_document(database, COMMAND_LINE, "gdm", exported.encode()).version
    assert codes(database, version) == {"needs_dataset"}
    rich = store_table(database, with_prevalence(table(2000, seed=3), 0.5))
    assert "observed_over_expected" in codes(database, version, rich)
    assert activate(database, version, dataset_id=store_table(database, table(2000, 4))).passed

    # Its training rows are not known here, so it would be flattered on them.
    found = review(database, SITE, "gdm", train_here(database, table(3000)))
    assert found.active is None and "same data" in found.notes[0]


def test_a_deleted_dataset_is_no_way_round_the_comparison(database):
    dataset_id = store_table(database, table())
    version = train_here(database, dataset_id=dataset_id)
    with database.write() as connection:
        datasets.delete(connection, COMMAND_LINE, dataset_id)
    assert codes(database, version) == {"needs_dataset"}


def test_a_damaged_document_is_never_promoted_and_never_blocks_a_sound_one(database):
    sound = train_here(database, table())
    damaged = train_here(database, table())
    with database.write() as connection:
        others = (model_versions.c.model == "gdm") & (model_versions.c.version != sound)
        connection.execute(model_versions.update().where(others).values(document="{}"))
    with pytest.raises(Conflict, match="damaged"):
        activate(database, damaged, override=True)
    assert "damaged" in latest(database, "promotion.refused")["refusal"]
    assert activate(database, sound).passed


@pytest.mark.parametrize(("model", "rows"), [("gdm", 900), ("diabetes", 1200)])
@pytest.mark.parametrize("recalibrate", [False, True])
def test_only_a_model_for_men_is_trained_and_judged_on_them(database, model, rows, recalibrate):
    people = table().drop("pregnant").with_columns(sex=np.tile(["male", *["female"] * 3], 300))
    version = train_here(database, people, model, recalibrate=recalibrate)
    with database.read() as connection:
        made = store.load(connection, model, version)
    assert (made.card.data.rows, made.meaning.men) == (rows, model == "diabetes")
    assert ("sex=male" in [one.name for one in made.inputs]) is made.meaning.men
    assert review(database, SITE, model, version).candidate.rows == rows


def test_recalibration_starts_from_the_outcome_of_the_sites_guideline(database):
    version = train_here(database, table(), recalibrate=True)
    made, bundled = document(database, version), document(database, 1)
    assert made.network == bundled.for_rule("iadpsg").network
    assert (made.meaning.rule, made.other_outcomes) == (None, [])
