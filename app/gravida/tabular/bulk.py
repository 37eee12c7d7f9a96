"""Answering a whole table in order. Every row is scored, but few need to be assessed.

Rows that are alike, and whose scores have the same marks, differ only in their probability. So
their words are made once.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from gravida.clinical.assess import Models, Profile, assess, assessment_like
from gravida.clinical.columns import Numbers, group
from gravida.clinical.guidelines import Guideline
from gravida.clinical.likeness import Block, grouper_for, score
from gravida.clinical.patient import Patient
from gravida.clinical.risk import as_bytes
from gravida.platform.errors import as_option
from gravida.scoring.network import Floats
from gravida.tabular.as_columns import columns_of, parts_of
from gravida.tabular.output import Cells, answers_frame, result_cells, with_probabilities
from gravida.tabular.scoring import PatientTable, error_of, rows_of

BLOCK_ROWS = 50_000
"""How many rows are written at a time."""

_Kind = tuple[Profile, bytes, tuple[str, ...]]
"""All that decides a row's words: its profile, its marks and the names of its extra inputs."""


def answer_table(
    table: PatientTable, models: Models, guideline: Guideline
) -> Iterator[tuple[Numbers, pl.DataFrame]]:
    """Blocks of rows: their places in the sheet, and their `RESULT_COLUMNS`."""
    probability, groups, kinds = _score(table, models, guideline)
    shared, row_of_group = answers_frame([]), np.full(len(kinds), -1)
    for start in range(0, len(table), BLOCK_ROWS):
        block = np.arange(start, min(start + BLOCK_ROWS, len(table)))
        alike = block[groups[block] >= 0]
        new = np.unique(groups[alike][row_of_group[groups[alike]] < 0])
        row_of_group[new] = len(shared) + np.arange(len(new))
        shared = pl.concat([shared, answers_frame([_words(*kinds[n]) for n in new.tolist()])])

        kept, own = _answer(table, block[groups[block] < 0], models, guideline)
        probability[kept] = own["pretest_probability"].to_numpy()
        places = np.concatenate([alike, kept])
        rows = np.concatenate([row_of_group[groups[alike]], len(shared) + np.arange(len(kept))])
        order = places.argsort(kind="stable")
        answers = pl.concat([shared, own])[rows[order]]
        yield places[order], with_probabilities(answers, probability[places[order]])


def _words(profile: Profile, marks: bytes, extras: tuple[str, ...]) -> Cells:
    """With 0 where each row's own probability goes."""
    return result_cells(assessment_like(profile, marks, 0.0, extras), None, as_option)


def _answer(
    table: PatientTable, places: Numbers, models: Models, guideline: Guideline
) -> tuple[Numbers, pl.DataFrame]:
    """These rows, one by one, but for any that is dropped."""
    kept, frames = [], [answers_frame([])]
    for batch in table.batches(places.tolist()):
        rows = rows_of(batch, table.today)
        answers = iter(assess([row for row in rows if isinstance(row, Patient)], models, guideline))
        results = (next(answers) if isinstance(row, Patient) else row for row in rows)
        cells = [
            one if isinstance(one, str) else result_cells(one, error_of(batch, index), as_option)
            for index, one in enumerate(results)
        ]
        some, answered = table.keep(batch, cells)
        kept += some
        frames.append(answers_frame(answered))
    return np.array(kept, np.int64), pl.concat(frames)


def _score(
    table: PatientTable, models: Models, guideline: Guideline
) -> tuple[Floats, Numbers, list[_Kind]]:
    """Each row's probability and group, and each group's kind. A row in group -1 is alone."""
    probability, groups = np.full(len(table), np.nan), np.full(len(table), -1)
    numbers: dict[_Kind, int] = {}
    for block in _blocks(table, models, guideline):
        marks = block.scores.marks() if block.scores else np.zeros((len(block.rows), 1), np.uint8)
        first, alike = group([block.likeness_of_row, *marks.T], len(marks))
        likenesses = map(block.likenesses.__getitem__, block.likeness_of_row[first].tolist())
        own = [
            numbers.setdefault(
                (one.profile, marked if block.scores else b"", one.extras), len(numbers)
            )
            for one, marked in zip(likenesses, as_bytes(marks[first]), strict=True)
        ]
        groups[block.rows] = np.array(own)[alike]
        if block.scores:
            probability[block.rows] = block.scores.probability
    return probability, groups, list(numbers)


def _blocks(table: PatientTable, models: Models, guideline: Guideline) -> Iterator[Block]:
    grouper = grouper_for(models, guideline)
    for part in parts_of(table):
        rows = grouper.groups_of(columns_of(table, part, with_ids=False), *table.today)
        for block in score(rows, explain=False):
            yield block._replace(rows=block.rows + part.start)
