"""The answer as a card, if there is cause for one."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from textwrap import shorten
from typing import Any, NamedTuple
from urllib.parse import quote
from uuid import UUID, uuid5

import orjson

from gravida.clinical import loinc, task_wording
from gravida.clinical.answer import FINDING_LABELS, Answer, Severity, Test
from gravida.clinical.fields import RESULTS
from gravida.clinical.patient import Patient
from gravida.clinical.severity import DIAGNOSES, grave_notices, is_grave, severity_rank
from gravida.interop.fhir.chart import RESULTS_PARTIAL, RESULTS_UNKNOWN
from gravida.interop.fhir.elements import LOINC, SNOMED, SYSTEM, Json
from gravida.interop.markdown import as_markdown
from gravida.records.task_list import TaskView

MAX_SUMMARY = 139
TASKS_TOPIC = "TasksDue"
OVERRIDE_REASONS = {
    "already-done": "Already done or arranged",
    "patient-declined": "The patient has declined",
    "data-wrong": "The record is wrong or out of date",
    "not-appropriate": "Not appropriate for this patient",
    "not-my-role": "Someone else is responsible",
}
_PANELS = {load: code for code, load in loinc.ORDER_LOADS.items()}
_ORDERS: dict[Test, tuple[str, str, str]] = {
    "ogtt_75": (LOINC, _PANELS[75], "75 g oral glucose tolerance test"),
    "ogtt_100": (LOINC, _PANELS[100], "100 g oral glucose tolerance test"),
    "challenge_50": (LOINC, "1504-0", "50 g glucose screen"),
    "fasting_glucose": (LOINC, "1558-6", "fasting glucose"),
    "hba1c": (LOINC, "4548-4", "HbA1c"),
}
_OGTT_OUTSIDE_PREGNANCY = "113076002"
_INDICATORS: dict[Severity, str] = {
    "critical": "critical",
    "urgent": "critical",
    "warning": "warning",
    "info": "info",
    "none": "info",
}


class Repeat(Enum):
    """When a user is shown the same card again, the soonest first."""

    ALWAYS = auto()
    UNTIL_ANSWERED = auto()
    SELDOM = auto()


class Card(NamedTuple):
    json: Json
    topic: str
    repeat: Repeat
    substance: str
    """What the card says, without what drifts from day to day."""


def make_card(answer: Answer, patient: Patient) -> Card | None:
    action, severity, diagnosis = answer["action"], answer["severity"], answer["diagnosis"]
    finding, codes = diagnosis["finding"], {notice["code"] for notice in answer["notices"]}
    alerts = [one["text"] for one in grave_notices(answer["notices"])]
    serious = action in ("same_day_review", "refer", "confirm") or any(
        one in DIAGNOSES for one in diagnosis["possible"]
    )
    topic = f"{action}_{finding}".title().replace("_", "")
    if severity == "critical":
        summary, topic = answer["next_step"], "CriticalGlucose"
    elif action == "routine" and RESULTS_UNKNOWN in codes:
        summary, topic = "Glucose results could not be read from the EHR.", "ResultsUnknown"
    elif action in ("none", "routine"):
        return None
    elif alerts and not serious:
        summary, topic = alerts[0], "ResultNotUsed"
    elif severity == "urgent" or finding in ("incomplete", "normal", "known_diabetes"):
        summary = answer["next_step"]
    else:
        summary = f"{FINDING_LABELS[finding]}. {answer['next_step']}"

    card = _card(answer, summary, severity, as_markdown(answer), topic)
    # An order could repeat a test that is among the results that were not seen.
    test = answer["recommendation"]["test"] if action in ("ogtt", "test") else None
    if test and codes.isdisjoint((RESULTS_UNKNOWN, RESULTS_PARTIAL)):
        card |= {"selectionBehavior": "any", "suggestions": [_suggestion(answer, test, patient)]}
    repeat = Repeat.UNTIL_ANSWERED if serious or alerts else Repeat.SELDOM
    return Card(
        card,
        topic,
        Repeat.ALWAYS if severity == "critical" else repeat,
        _substance(answer, patient.provenance or {}, [topic, *alerts]),
    )


def with_tasks(card: Card | None, answer: Answer, due: Sequence[TaskView]) -> Card | None:
    """Add what is due for her that the answer does not say. The graver of the two leads."""
    untold = [task for task in due if not (card and _is_told(task, answer))]
    if not untold:
        return card
    lines = list(map(task_wording.line, untold))
    detail = "\n".join(["**Due for her**\n", *(f"- {line}" for line in lines)])
    substance = repr([card and card.substance, *((task.id, task.status) for task in untold)])
    severity = untold[0].severity
    repeat = Repeat.UNTIL_ANSWERED if is_grave(severity) else Repeat.SELDOM
    if card is None:
        shown = _card(answer, lines[0], severity, detail, TASKS_TOPIC)
        return Card(shown, TASKS_TOPIC, repeat, substance)
    repeat = min(repeat, card.repeat, key=lambda one: one.value)
    if severity_rank(severity) <= severity_rank(answer["severity"]):
        shown = card.json | {"detail": f"{card.json['detail']}\n\n{detail}"}
        return Card(shown, card.topic, repeat, substance)
    detail = f"{detail}\n\n{card.json['detail']}"
    shown = card.json | _card(answer, lines[0], severity, detail, TASKS_TOPIC)
    return Card(shown, TASKS_TOPIC, repeat, substance)


def _is_told(task: TaskView, answer: Answer) -> bool:
    action = answer["action"]
    if task.kind == "referral":
        return action == "refer"
    if task.kind == "review" and task.severity == "warning":
        return any(one in DIAGNOSES for one in answer["diagnosis"]["possible"])
    if task.kind == "review":
        return task.severity == answer["severity"]
    advised = answer["recommendation"]
    return action in ("ogtt", "test", "confirm", "review") and advised["test"] == task.test


def _card(answer: Answer, summary: str, severity: Severity, detail: str, topic: str) -> Json:
    return {
        "uuid": answer["id"],
        "summary": _fit(summary),
        "indicator": _INDICATORS[severity],
        "detail": detail,
        "source": {"label": "Gravida", "topic": {"system": f"{SYSTEM}topic", "code": topic}},
        "overrideReasons": [
            {"system": f"{SYSTEM}override", "code": code, "display": display}
            for code, display in OVERRIDE_REASONS.items()
        ],
    }


def _fit(summary: str) -> str:
    """Whole sentences if any will fit."""
    if len(summary) <= MAX_SUMMARY:
        return summary
    whole = summary[: MAX_SUMMARY + 1].rpartition(". ")[0]
    return f"{whole}." if len(whole) > 50 else shorten(summary, MAX_SUMMARY, placeholder="…")


def _substance(answer: Answer, account: Mapping[str, Any], more: list[str]) -> str:
    results = sorted(
        (one["field"], one["value"], one.get("time", ""))
        for one in account["used"]
        if one["field"] in RESULTS
    )
    return orjson.dumps([answer["diagnosis"], answer["next_step"], results, more]).decode()


def _suggestion(answer: Answer, test: Test, patient: Patient) -> Json:
    """A draft order for the test that is recommended."""
    system, code, name = _ORDERS[test]
    if test == "ogtt_75" and not patient.values.get("pregnant"):
        system, code = SNOMED, _OGTT_OUTSIDE_PREGNANCY
    order = {
        "resourceType": "ServiceRequest",
        "status": "draft",
        "intent": "proposal",
        "code": {"coding": [{"system": system, "code": code}], "text": name},
        "subject": {"reference": f"Patient/{quote(answer['patient_id'] or '', safe='')}"},
    }
    return {
        "uuid": str(uuid5(UUID(answer["id"]), "order")),
        "label": f"Order {'an' if test == 'hba1c' else 'a'} {name}",
        "isRecommended": True,
        "actions": [{"type": "create", "description": answer["next_step"], "resource": order}],
    }
