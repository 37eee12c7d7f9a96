"""Pages, searches and answers through a real server, on 200,000 records and 1,000,000 answers.

python -m benchmarks.full_database [--scale 0.1] [--postgres] [--keep FOLDER] [--only PART ...]
"""

import argparse
import re
import secrets
from datetime import timedelta
from functools import partial

from benchmarks import upgrade
from benchmarks.full_site import full_site, numbers
from benchmarks.timing import REPEATS, report
from gravida.learn.cohorts.example import simulate
from gravida.platform.clock import Clock
from gravida.simulation.messages import FHIR_SYSTEM
from tests.console.helpers import Person
from tests.harness import wait_until

TODAY = Clock().today()
OBSERVATIONS, CHART_VIEWS = 5000, 1000
ASSESS = "/fhir/RiskAssessment/$assess"

FILTERS = (
    *("limit=50", "limit=1000", "model=gdm", "model=diabetes", "model=gdm&version=1"),
    *("finding=normal", "finding=diabetes", "action=routine", "action=same_day_review"),
    *("source=hl7", "live=true", "live=false", "has_outcome=true", "has_outcome=false"),
    *("since={day}", "until={day}", "patient_id={number}"),
    # Values that no answer has.
    *("model=other", "version=99", "model=gdm&version=99", "source=smart", "patient_id=no-one"),
    # Pairs of common values that few answers, or none, have together.
    *("finding=normal&action=refer", "source=fhir&finding=normal", "source=batch&model=gdm"),
    *("model=diabetes&finding=gestational_diabetes", "source=fhir&live=false"),
    *("source=batch&has_outcome=true", "model=diabetes&has_outcome=true"),
    *("finding=known_diabetes&has_outcome=true", "action=confirm&until={day}"),
    *("finding=gestational_diabetes&has_outcome=false", "live=false&has_outcome=true"),
    *("patient_id={number}&model=gdm", "patient_id={number}&has_outcome=true"),
    *("patient_id={number}&since={day}", "patient_id={number}&finding=diabetes"),
)


class Bench:
    """Each public method times one part, and returns what missed its target."""

    def __init__(self, site):
        self.server = site.serve(worker=True, worker_niceness=0)
        self.admin = self.server.admin
        self.person = Person(self.server, self.admin.key)
        self.number, *self.to_erase = numbers(site, REPEATS + 2)
        self.record = self._record_of(self.number)
        self.day = TODAY - timedelta(365)
        self.answer = self.admin.get(f"/predictions?until={self.day}").json()["items"][0]["id"]

    def care(self):
        task = self.admin.get("/tasks?status=overdue").json()["items"][0]["id"]
        views = ("overdue", "waiting", "upcoming")
        calls = self._pages(
            "worklist",
            *(f"worklist?show={view}" for view in views),
            *("worklist?kind=periodic_test", "worklist?kind=confirm", "worklist?owner=nobody"),
            *(f"records/{self.record}", f"tasks/{task}"),
        )
        find = partial(self.person.post, "/console/records", patient_id=self.number)
        missed = report("The worklist and her page", calls | {"Find her, and show it": find}, 100)
        statuses = ("due", "overdue", "upcoming", "done", "closed", "lapsed")
        lists = self._routes(
            *("/follow-up", "/follow-up?days=365", f"/records/{self.record}", "/tasks"),
            *(f"/tasks?status={status}" for status in statuses),
            *("/tasks?kind=confirm", "/tasks?kind=review&status=done"),
            f"/tasks?record_id={self.record}",
        )
        return missed + report("Tasks by REST", lists, 300)

    def reports(self):
        calls = self._routes("/reports/service", f"/reports/service?since={self.day}")
        return report("The service report", calls | self._pages("report"), 1000)

    def answers(self):
        ehr, calls = self.server.integration, {}
        histories = {
            "a usual woman": self.number,
            f"{OBSERVATIONS:,} observations": self._woman_with_observations(),
            f"{CHART_VIEWS:,} chart views": self._woman_with_chart_views(),
        }
        pages = {}
        for name, number in histories.items():
            ask = partial(ehr.post, "/predict", json={"patient_id": number})
            calls[f"`POST /predict`, {name}"] = ask
            path = f"/console/records/{self._record_of(number)}"
            pages[f"Her page, {name}"] = partial(self.person.get, path)
        return report("An answer", calls, 50) + report("A long record", pages, 100)

    def searches(self):
        queries = [one.format(day=self.day, number=self.number) for one in FILTERS]
        calls = self._routes(*(f"/predictions?{query}" for query in queries))
        calls |= self._pages("history", f"history?cursor={self.answer}")
        find = partial(self.person.post, "/console/history", patient_id=self.number)
        return report("Search", calls | {"History, by patient": find}, 300)

    def pages(self):
        table = simulate(2000).write_csv()
        dataset = self.admin.post("/datasets", content=table).json()["id"]
        asked = {"model": "gdm", "algorithm": "elm", "dataset_id": dataset}
        job = self.admin.post("/train", json=asked).json()["id"]
        version = wait_until(lambda: self.admin.get(f"/train/{job}").json()["version"], 300)
        sender = f"laboratories/{self.admin.get('/hl7/senders').json()['items'][0]['id']}"
        calls = self._pages(
            *(f"answers/{self.answer}", "batch", "review", "identity", "models", "models/gdm/1"),
            *("retrain", f"retrain/{dataset}", "jobs", f"jobs/{job}"),
            *(f"models/gdm/{version}/promote", "monitoring", "monitoring?days=0"),
            *("laboratories", sender, f"{sender}/outbox", "keys", "sessions"),
            *("audit", "audit?action=key.created"),
        )
        patient = {"age": "33", "gestational_weeks": "25+3", "fasting_glucose": "88"}
        calls["Assess, and show the answer"] = partial(self.person.assess, **patient)
        missed = report("Other pages", calls, 300)
        replay = self._routes(f"/models/gdm/versions/{version}/replay")
        return missed + report("Replay", replay)

    def exports(self):
        month = TODAY - timedelta(30)
        calls = self._routes(
            f"/exports/predictions?since={month}&until={TODAY}",
            f"/exports/predictions?patient_id={self.number}",
            "/exports/predictions?source=smart",
        )
        calls |= self._pages("worklist/export", f"records/{self.record}/export")
        bodies = ({"patient_id": number, "reason": "A benchmark."} for number in self.to_erase)
        calls["`POST /erasures`"] = lambda: self.admin.post("/erasures", json=next(bodies))
        return report("Export and erasure", calls)

    def _pages(self, *paths):
        return _gets(self.person, [f"/console/{path}" for path in paths])

    def _routes(self, *paths):
        return _gets(self.admin, paths)

    def _record_of(self, number):
        found = self.admin.post("/records/search", json={"patient_id": number})
        return found.json()["items"][0]["id"]

    def _woman_with_observations(self):
        """Fourteen years of a glucose each day, in one chart."""
        number = f"long-{secrets.token_hex(4)}"
        values = [_glucose(TODAY - timedelta(ago), 80 + ago % 40) for ago in range(OBSERVATIONS)]
        self.server.integration.post(ASSESS, json=_chart(number, values)).raise_for_status()
        return number

    def _woman_with_chart_views(self):
        """Her chart is opened again and again, and gains a result at every fiftieth view."""
        number, values = f"viewed-{secrets.token_hex(4)}", []
        for view in range(CHART_VIEWS):
            if view % 50 == 0:
                values.append(_glucose(TODAY - timedelta((CHART_VIEWS - view) // 5), 90))
            self.server.integration.post(ASSESS, json=_chart(number, values)).raise_for_status()
        return number


def _gets(client, paths):
    return {f"`{_shortened(path)}`": partial(client.get, path) for path in paths}


def _shortened(path):
    return re.sub(r"[0-9a-f-]{12,}(SIM\d+)?|\w+-SIM\d+", "ID", path)


def _chart(number, observations):
    patient = {"resourceType": "Patient", "id": number, "gender": "female"}
    patient |= {"birthDate": "1988-05-01", "identifier": [{"system": FHIR_SYSTEM, "value": number}]}
    entries = [{"resource": one} for one in (patient, *observations)]
    return {"resourceType": "Bundle", "type": "collection", "entry": entries}


def _glucose(day, value):
    return {
        "resourceType": "Observation",
        "id": f"glucose-{day}",
        "status": "final",
        "code": {"coding": [{"system": "http://loinc.org", "code": "2345-7"}]},
        "effectiveDateTime": str(day),
        "valueQuantity": {"value": value, "system": "http://unitsofmeasure.org", "code": "mg/dL"},
    }


PARTS = ("care", "reports", "searches", "answers", "pages", "exports")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the full size")
    parser.add_argument("--postgres", action="store_true", help="in place of SQLite")
    parser.add_argument("--keep", metavar="FOLDER", help="fill this folder, or reuse it")
    every = (*PARTS, "upgrade")
    parser.add_argument("--only", nargs="+", choices=every, default=every)
    options = parser.parse_args()
    missed = []
    if parts := [part for part in PARTS if part in options.only]:
        with full_site(options.scale, options.postgres, options.keep) as site:
            bench = Bench(site)
            missed = [name for part in parts for name in getattr(bench, part)()]
        print(f"\nMissed their targets: {', '.join(missed) or 'none'}.", flush=True)
    if "upgrade" in options.only:
        upgrade.measure(round(upgrade.ANSWERS * options.scale), options.postgres)
    return missed


if __name__ == "__main__":
    main()
