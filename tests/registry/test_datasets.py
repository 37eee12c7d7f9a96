from datetime import timedelta

import numpy as np

from gravida.auth.audit import SYSTEM
from gravida.platform.database import now
from gravida.records.stores import Erasing
from gravida.registry.datasets import store
from tests.tabular.reading import cohort

TABLE = "id,age,Sugar,Race,GDM\nann,30,5.1,A,1\nbea,31,lost,B,0\nbea,32,4.4,B,0\ncat,33,4.6,,0\n"
OPTIONS = {"column": "fasting_glucose=Sugar", "unit": "fasting_glucose=mmol/L"}


def test_only_admins(server):
    assert server.anonymous.post("/datasets", content=TABLE).status_code == 401
    assert server.clinician.post("/datasets", content=TABLE).status_code == 403
    assert server.clinician.get("/datasets").status_code == 403


def test_upload_preview_read_and_delete(each_server):
    admin = each_server.admin
    assert admin.post("/datasets", content=TABLE).status_code == 422
    assert (
        admin.post("/datasets", content=TABLE, params=OPTIONS | {"units": "x"}).status_code == 422
    )
    preview = admin.post("/datasets/preview", content=TABLE).json()
    assert "Sugar" in preview["questions"][0] and preview["columns"][1]["examples"][0] == "30"

    body = admin.post("/datasets", content=TABLE, params=OPTIONS)
    form = admin.post("/datasets", files={"file": ("ward.csv", TABLE)}, data=OPTIONS)
    assert (body.status_code, body.json()["rows"], form.json()["name"]) == (201, 4, "ward.csv")
    assert body.json()["report"] == form.json()["report"]

    id = body.json()["id"]
    assert admin.get(f"/datasets/{id}").json() == body.json()
    assert id in [one["id"] for one in admin.get("/datasets").json()["datasets"]]
    first = admin.get("/datasets?limit=1").json()
    second = admin.get("/datasets", params={"limit": 1, "cursor": first["next_cursor"]}).json()
    assert [one["id"] for one in first["datasets"] + second["datasets"]] == [form.json()["id"], id]
    assert admin.delete(f"/datasets/{id}").status_code == 204
    assert admin.get(f"/datasets/{id}").status_code == 404
    actions = [e["action"] for e in admin.get("/audit").json()["events"] if e["subject"] == id]
    assert actions == ["dataset.deleted", "dataset.read", "dataset.added"]


def test_load_erase_and_expire(each_site):
    read = cohort(TABLE, **{name: [text] for name, text in OPTIONS.items()})
    with each_site.database.write() as connection:
        id = store.add(connection, SYSTEM, read).id
        loaded = store.load(connection, id)
        np.testing.assert_equal(loaded.columns, read.columns)
        assert loaded.subgroups["race"].tolist() == ["A", "B", "B", ""]

    assert store.erase(each_site.database, id, Erasing([], ["bea"])) == 2
    with each_site.database.write() as connection:
        left = store.load(connection, id)
        assert left.patient_ids.tolist() == ["ann", "cat"] and not left.report.unusable
        assert store.get(connection, id).rows == 2

        assert store.delete_before(connection, now() - timedelta(days=1)) == 0
        assert store.delete_before(connection, now()) == 1
