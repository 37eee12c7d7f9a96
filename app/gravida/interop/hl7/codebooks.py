"""Each sender's codebook, kept for as long as its profile is unchanged."""

from collections.abc import Collection

import sqlalchemy as sa

from gravida.interop.hl7.codes import Codebook
from gravida.interop.hl7.profile import Profile
from gravida.interop.hl7.senders import profile_of
from gravida.interop.hl7.tables import senders
from gravida.platform.prepared import KEYS, PreparedQuery
from gravida.platform.settings import Settings

_REVISIONS = PreparedQuery(sa.select(*senders.c["id", "revision"]).where(senders.c.id.in_(KEYS)))


class Codebooks:
    def __init__(self, settings: Settings) -> None:
        self._own_codes = settings.diagnosis_codes
        self.of_new_senders = Codebook(Profile(), self._own_codes)
        self._known: dict[str, tuple[int, Codebook]] = {}

    def current(self, connection: sa.Connection, ids: Collection[str]) -> dict[str, Codebook]:
        """Those of the senders that exist."""
        found = {}
        for id, revision in _REVISIONS.rows_for(connection, ids):
            if id not in self._known or self._known[id][0] != revision:
                self._known[id] = revision, Codebook(profile_of(connection, id), self._own_codes)
            found[id] = self._known[id][1]
        return found
