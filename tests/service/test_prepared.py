"""A prepared statement does what SQLAlchemy would, on both databases."""

from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from gravida.platform.database import Identifier, Moment
from gravida.platform.prepared import KEYS, PreparedChange, PreparedQuery

things = sa.Table(
    "things",
    sa.MetaData(),
    sa.Column("id", Identifier, primary_key=True),
    sa.Column("at", Moment),
    sa.Column("flag", sa.Boolean),
    sa.Column("size", sa.Double),
    sa.Column("text", sa.Text),
    sa.Column("more", sa.JSON),
)
START = datetime(2026, 3, 1, tzinfo=UTC)
ROWS = [
    {
        "id": f"thing {n}",
        "at": START + timedelta(hours=n),
        "flag": (True, False, None)[n % 3],
        "size": n / 7,
        "text": "100% 'sure'?" if n % 2 else "no",
        "more": {"n": [n]},
    }
    for n in range(1100)
]


@pytest.fixture
def connection(each_site):
    with each_site.database.write() as connection:
        things.create(connection)
        PreparedChange(things.insert()).run(connection, ROWS)
        yield connection


def test_a_query_gives_the_same_rows_for_any_number_of_keys(connection):
    select = sa.select(things, things.c.text.contains("sure").label("is_sure")).where(
        things.c.at > START, things.c.id.in_(KEYS), things.c.text.in_(["no", "100% 'sure'?"])
    )
    query = PreparedQuery(select)
    for count in (0, 1, 2, 3, 33, 1024, 1100):
        keys = [row["id"] for row in ROWS[:count]]
        expected = [row._asdict() for row in connection.execute(select, {"keys": keys})]
        found = [row._asdict() for row in query.rows_for(connection, keys)]
        assert len(found) == max(count - 1, 0)
        assert sorted(map(repr, found)) == sorted(map(repr, expected))


def test_a_change_is_made_for_each_set_of_parameters(connection):
    is_it = things.c.id == sa.bindparam("thing")
    later = {"at": START + timedelta(days=900), "flag": True}
    PreparedChange(things.update().where(is_it)).run(connection, [{"thing": "thing 1", **later}])
    PreparedChange(things.delete().where(is_it)).run(
        connection, [{"thing": row["id"]} for row in ROWS[2:]]
    )
    left = PreparedQuery(sa.select(things).order_by(things.c.id)).rows(connection)
    assert [row._asdict() for row in left] == [ROWS[0], ROWS[1] | later]
