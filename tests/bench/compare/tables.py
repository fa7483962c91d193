"""Every row, by the title of its table, and how one is run."""

import contextlib
import importlib
import sys
from collections.abc import Callable

from .route import Bench
from .rows import Lines, Row, Tables
from .system import Failure

# The files that have a TABLES of their own. Tables of one title are joined, in this order.
FILES = [
    "traffic",
    "rows",
    "tcp",
    "sharing",
    "drafting",
    "searching",
]

TABLES: Tables = {}
for file in FILES:
    for title, rows in importlib.import_module(f".{file}", __package__).TABLES.items():
        TABLES.setdefault(title, []).extend(rows)


def run_row(row: Row, rivals: tuple[str, ...],
            prepare: Callable[[tuple[str, ...], contextlib.ExitStack], Bench]) -> Lines:
    """If a rival fails, the row starts again without it, since the others' turns were upset."""
    try:
        with contextlib.ExitStack() as stack:
            return row(prepare(rivals, stack))
    except Failure as failure:
        if (culprit := failure.culprit) not in rivals:
            raise
        print(f"{row.__name__} goes on without {culprit}: {failure}", file=sys.stderr)
    others = tuple(name for name in rivals if name != culprit)
    return [{**line, culprit: "failed"} for line in run_row(row, others, prepare)]
