"""An index for sampling the log."""

import sqlalchemy as sa

from gravida.assessments.tables import outcomes, predictions
from gravida.platform.sampling import in_sample

INDEXED_PARTS = 4

# These hold one row in 64, so they cost /predict next to nothing.
_answers = in_sample(predictions.c.id, INDEXED_PARTS)
sa.Index(
    "ix_predictions_sample",
    *predictions.c["model", "version", "live", "id"],
    sqlite_where=_answers,
    postgresql_where=_answers,
)
_outcomes = in_sample(outcomes.c.prediction_id, INDEXED_PARTS)
sa.Index(
    "ix_outcomes_sample",
    outcomes.c.prediction_id,
    sqlite_where=_outcomes,
    postgresql_where=_outcomes,
)
