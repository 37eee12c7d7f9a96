"""Fitting a model to a site with two numbers, for when there are too few cases to retrain."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from gravida.clinical.adjustments import multiply_odds
from gravida.clinical.fields import phrase
from gravida.clinical.interpretation import listed
from gravida.learn.fitting import rules
from gravida.learn.fitting.as_served import add_history, history_odds, served_inputs
from gravida.learn.fitting.figures import Figures
from gravida.learn.fitting.fit import Fitted, Progress, no_progress
from gravida.learn.fitting.folds import FOLDS, assign_folds, require_both_classes
from gravida.learn.fitting.inputs import Selection, circular, find_leaks
from gravida.learn.fitting.level import intercept_for
from gravida.learn.fitting.meaning import decide_meaning
from gravida.learn.fitting.model_card import software, write_card
from gravida.learn.fitting.recipe import Description
from gravida.learn.fitting.validation import cross_validate, plan_panels
from gravida.platform.errors import Invalid
from gravida.scoring import metrics
from gravida.scoring.card import SMALLEST_GROUP, Card
from gravida.scoring.document import Certainty, Meaning, ModelDocument, Recalibration
from gravida.scoring.metrics import Flags, Floats
from gravida.scoring.model import Model
from gravida.scoring.network import ForwardPass
from gravida.tabular.cohort import Cohort

CASES_FOR_A_SLOPE = 30
"""With fewer cases or non-cases than this, only the level of risk is refitted."""


def recalibrate(
    document: ModelDocument,
    cohort: Cohort,
    description: Description | None = None,
    progress: Progress | None = None,
    unlearning: Floats | None = None,
) -> Fitted:
    """The same network, with the site's own line, threshold, prevalence and card.

    `unlearning` takes the network's log-odds of each row that it learned from out of fold.
    """
    unlearning = np.zeros(len(cohort)) if unlearning is None else unlearning
    said, progress = description or Description(), progress or no_progress
    outcome = cohort.outcome
    require_both_classes(outcome, cohort.groups)
    names = [one.name for one in document.inputs]
    meaning, cautions = decide_meaning(cohort, said, document.meaning)
    meaning = meaning.model_copy(update=_of_the_network(document.meaning, said))
    X = served_inputs(cohort, meaning, names)
    given = [name for name, values in zip(names, X.T, strict=True) if not np.isnan(values).all()]
    if not given:
        raise Invalid(f"The table has none of the model's inputs: {listed(names)}.")
    log_odds = metrics.logit(ForwardPass(document.network).probability(X)) + unlearning
    history = np.log(history_odds(cohort, meaning, names, names))

    def adjusted(rows: Flags) -> ModelDocument:
        # A site that diagnoses by another rule shows it, by a woman who meets ours and is no case.
        kept = [
            rule
            for rule in document.certainties
            if outcome[rows & rules.meets(names, X, [rule])].all()
        ]
        sure = rules.meets(names, X[rows], kept)
        line = _line(
            outcome[rows],
            log_odds[rows],
            history[rows],
            sure,
            said.prevalence,
            document.recalibration,
        )
        return document.model_copy(update={"recalibration": line, "certainties": kept})

    def train(fold: int, rows: Flags) -> Callable[[Floats], Floats]:
        progress(0.9 * fold / FOLDS, f"Checking on fold {fold + 1} of {FOLDS}", [])
        return Model(adjusted(rows)).probability

    before = document.card
    folds = assign_folds(outcome, cohort.groups, before.training.seed % 2**32)
    plans = plan_panels(given, said.panels)
    panels = cross_validate(names, X, outcome, folds, plans, said.prevalence, train)
    add_history(panels, cohort, meaning, names)

    progress(0.9, "Writing the card", [])
    final = adjusted(np.ones(len(X), bool))
    whole, learned = panels[0].model, unlearning != 0
    odds = np.exp(final.recalibration.slope * unlearning[learned])
    whole[learned] = multiply_odds(whole[learned], odds)
    figures = Figures(cohort, panels, said.prevalence)
    unused = {name: "The model has no such input." for name in cohort.columns if name not in names}
    card = write_card(
        figures,
        said,
        meaning,
        Selection(names, unused, find_leaks(cohort, meaning, names), circular(meaning, given)),
        document.inputs,
        [one.name for one in before.inputs if one.monotonic],
        final.certainties,
        before.training.model_copy(
            update={"kind": "recalibration", "folds": FOLDS, "software": software()}
        ),
        [*cautions, *_cautions(document, cohort, given, final.certainties, int(learned.sum()))],
    )
    changes = {
        "format": 2,
        "meaning": meaning,
        "prevalence": said.prevalence or float(outcome.mean()),
        "threshold": figures.threshold,
        "card": _with_origin(card, before),
    }
    return Fitted(final.model_copy(update=changes), figures.whole.model)


def _of_the_network(before: Meaning, said: Description) -> dict[str, object]:
    """Whom the network learned from, and which glucose, is not changed by the site's table."""
    return {"men": before.men, "defined_by": said.defined_by or before.defined_by}


def _line(
    outcome: Flags,
    log_odds: Floats,
    history: Floats,
    sure: Flags,
    prevalence: float | None,
    before: Recalibration,
) -> Recalibration:
    """The slope stays as it was unless the rows show a positive one, so risk still rises.

    `history` is what answers add to the log-odds after the line.
    """
    slope, unsure = before.slope, outcome[~sure]
    if min(unsure.sum(), (~unsure).sum()) >= CASES_FOR_A_SLOPE:
        line = metrics.calibration_line(unsure, log_odds[~sure])
        if line and line[1].low > 0:
            slope = _slope(unsure, log_odds[~sure], history[~sure])
    intercept = intercept_for(outcome, slope * log_odds + history, sure, prevalence)
    return Recalibration(slope=slope, intercept=intercept)


def _slope(outcome: Flags, log_odds: Floats, history: Floats) -> float:
    def loss(line: Floats) -> float:
        served = line[0] + line[1] * log_odds + history
        return float(np.mean(np.logaddexp(0, served) - outcome * served))

    best = minimize(loss, [0.0, 1.0], bounds=[(None, None), (0.01, 10.0)], tol=1e-12)
    return round(float(best.x[1]), 6)


def _with_origin(card: Card, before: Card) -> Card:
    """An input that the site's table lacks keeps the distribution that the network learned."""
    inputs = [
        old if (1 - new.distribution.missing) * card.data.rows < SMALLEST_GROUP else new
        for new, old in zip(card.inputs, before.inputs, strict=True)
    ]
    return card.model_copy(
        update={"inputs": inputs, "network_data": before.network_data or before.data}
    )


def _cautions(
    document: ModelDocument, cohort: Cohort, given: list[str], kept: list[Certainty], learned: int
) -> list[str]:
    before = document.card.data
    cautions = [
        "Only the level and spread of risk were fitted to this table. What raises risk was "
        f"learned elsewhere, from: {(document.card.network_data or before).source}"
    ]
    if learned:
        cautions.append(
            f"The network learned from {learned:,} of these rows. The overall figures allow for "
            "that, but those with fewer inputs may flatter."
        )
    elif before.sha256 == cohort.sha256:
        cautions.append("The version before was made from this same table, so figures may flatter.")
    if absent := [phrase(one.name) for one in document.inputs if one.name not in given]:
        cautions.append(f"The table has no {listed(absent)}, so risks that use it are unchecked.")
    cautions += [
        f"Here, {phrase(rule.input)} from {rule.at_least:.1f} does not settle the outcome as it "
        "did in training. The site may diagnose by another rule: retraining would be better."
        for rule in document.certainties
        if rule not in kept
    ]
    return cautions
