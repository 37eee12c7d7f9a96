from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

import pytest
import sqlalchemy as sa

from gravida.platform.database import Identifier, Moment, after_commit, insert_many
from gravida.platform.errors import Invalid
from gravida.platform.paging import PIECE_ROWS, PageQuery, in_pieces, read_page


class Visit(NamedTuple):
    ward: str
    bed: str


def new_table(connection, *columns):
    table = sa.Table("visits", sa.MetaData(), *columns)
    table.create(connection)
    return table


@pytest.mark.parametrize("rows", [0, PIECE_ROWS, 2 * PIECE_ROWS + 1])
def test_a_long_read_gets_each_row_once_in_short_statements(each_site, rows):
    beds = [f"{number:06}" for number in range(rows)]
    with each_site.database.write() as connection:
        visits = new_table(connection, sa.Column("bed", Identifier, primary_key=True))
        insert_many(connection, visits, [(bed,) for bed in beds], ["bed"])
        query = visits.select().order_by(visits.c.bed)
        pieces = in_pieces(connection, visits.c.bed)
        found = [connection.scalars(query.where(piece)).all() for piece in pieces]
    assert max(map(len, found)) <= PIECE_ROWS
    assert [bed for piece in found for bed in piece] == beds


def test_inserts_go_by_name_whatever_the_order_of_the_columns(each_site):
    with each_site.database.write() as connection:
        columns = (sa.Column(name, sa.Text) for name in ("bed", "order", "ward"))
        visits = new_table(connection, *columns)
        insert_many(connection, visits, [Visit(ward="north", bed="4")])
        insert_many(connection, visits, [("south", "x", "7")], ("ward", "order", "bed"))
        found = connection.execute(visits.select().order_by(visits.c.bed)).all()
        assert found == [("4", None, "north"), ("7", "x", "south")]

        with pytest.raises(ValueError, match="visits has no column room"):
            insert_many(connection, visits, [("1",)], ["room"])
        with pytest.raises(ValueError, match="must have 2 values"):
            insert_many(connection, visits, [("a",), ("b", "c", "d")], ["ward", "bed"])
        with pytest.raises(TypeError, match="NamedTuple"):
            insert_many(connection, visits, [("4", None, "north")])


def test_pages_give_each_row_once_and_refuse_a_strange_cursor(each_site):
    start = datetime(2026, 3, 1, tzinfo=UTC)
    rows = [
        {
            "id": n,
            "name": f"a_é /{n % 4}",
            "due": date(2026, 3, 1 + n % 3),
            "at": start + timedelta(microseconds=n % 2),
        }
        for n in range(-2, 9)
    ]
    with each_site.database.write() as connection:
        types = {"id": sa.Integer, "name": Identifier, "due": sa.Date, "at": Moment}
        visits = new_table(connection, *(sa.Column(*column) for column in types.items()))
        connection.execute(visits.insert(), rows)

        def page(names, cursor, descending=False):
            keys, paging = [visits.c[name] for name in names], PageQuery(cursor=cursor, limit=2)
            return read_page(
                connection, visits.select(), keys, paging, sa.Row._asdict, descending=descending
            )

        for names in (["id"], ["name", "id"], ["due", "at", "id"]):
            for descending in (False, True):
                pages = [page(names, None, descending)]
                while pages[-1].next_cursor:
                    pages.append(page(names, pages[-1].next_cursor, descending))
                expected = sorted(rows, key=lambda row: [row[n] for n in names], reverse=descending)
                assert [item for one in pages for item in one.items] == expected
            for cursor in ("x", "9" * 30, "\x00", ".", ".é", ".W10", ".WyJcdTAwMDAiLDFd"):
                with pytest.raises(Invalid, match="next_cursor"):
                    page(names, cursor)


def test_a_write_that_is_undone_calls_nothing_after_it(each_site):
    database, called = each_site.database, []
    with pytest.raises(ZeroDivisionError), database.write() as connection:
        after_commit(connection, lambda: called.append("undone"))
        raise ZeroDivisionError
    with database.write() as connection:
        after_commit(connection, lambda: called.append("committed"))
        assert not called
    assert called == ["committed"]


def test_metrics_count_only_answers_that_were_committed(site):
    """The rows go in, and then the commit itself fails on a deferred foreign key."""
    server = site.serve()
    client, patient = server.client, {"age": 30, "hba1c": 7}
    assert client.post("/predict", json=patient).status_code == 200
    with site.database.write() as connection:
        connection.exec_driver_sql(
            "CREATE TABLE trap (id REFERENCES predictions (id) DEFERRABLE INITIALLY DEFERRED)"
        )
        connection.exec_driver_sql(
            "CREATE TRIGGER spring AFTER INSERT ON predictions "
            "BEGIN INSERT INTO trap VALUES ('no such answer'); END"
        )
    assert client.post("/predict/batch", json=[patient] * 5).status_code == 500
    assert client.post("/predict", json=patient | {"patient_id": "7"}).status_code == 500
    site.new_key("admin")  # The failed commit has let go of the database.
    lines = client.get("/metrics").text.splitlines()
    assert [x.split()[-1] for x in lines if x.startswith("gravida_predictions_total")] == ["1.0"]
