"""Each key's usage by day and model. It is counted in memory, and added to a database every few seconds."""

from __future__ import annotations

import datetime
import sqlite3
import threading
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import cast

from ...contract.dispatch import USAGE, Counts, UsageRow, add_counts, no_counts
from ...contract.errors import HostError

FORMAT = 1
FILE = "usage.sqlite"
SAVE_SECONDS = 2
# Earlier days are added up under the empty day, so that totals stay and the file does not grow.
DAYS_KEPT = 400
_COUNTS = tuple(no_counts())
_COLUMNS = ("day", "key", "model", *_COUNTS)
_TABLE = f"CREATE TABLE IF NOT EXISTS usage ({', '.join(_COLUMNS)}, PRIMARY KEY (day, key, model)) WITHOUT ROWID"
_OR_ADD = f"ON CONFLICT (day, key, model) DO UPDATE SET {', '.join(f'{n} = {n} + excluded.{n}' for n in _COUNTS)}"
_ADD = f"INSERT INTO usage VALUES ({', '.join(f':{name}' for name in _COLUMNS)}) {_OR_ADD}"
_SUMS = ", ".join(f"sum({name})" for name in _COUNTS)
_OLD = "FROM usage WHERE day > '' AND day < ?"


def day(days_ago: int = 0) -> str:
    return (datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(days_ago)).date().isoformat()


def _require_format(database: sqlite3.Connection, path: Path) -> int:
    found = int(database.execute("PRAGMA user_version").fetchone()[0])
    if found > FORMAT:
        raise HostError(f"{path} has format {found}, which a later sparkfleet wrote. Upgrade sparkfleet.")
    return found


def stored(since: str = "", folder: Path = USAGE) -> list[UsageRow]:
    """Return the saved rows from a day on. There are none on a host that no client has called."""
    if not (path := folder / FILE).exists():
        return []
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
            if not _require_format(database, path):
                return []
            database.row_factory = sqlite3.Row
            query = "SELECT * FROM usage WHERE day >= ? ORDER BY day, key, model"
            return [cast(UsageRow, dict(row)) for row in database.execute(query, [since])]
    except sqlite3.Error as error:
        raise HostError(f"{path} cannot be read ({error}). Move it away to count afresh.") from error


class Tally:
    """Two dispatchers can add to one database, as they do while a new version takes over."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.counting, self.saving = folder, threading.Lock(), threading.Lock()
        self.unsaved: dict[tuple[str, str, str], UsageRow] = {}
        # By day and key, saved or not.
        self.tokens: Counter[tuple[str, str]] = Counter()

    def add(self, key: str, model: str, counts: Counts) -> None:
        self._add(cast(UsageRow, {"day": day(), "key": key, "model": model, **counts}))

    def _add(self, row: UsageRow, is_new: bool = True) -> None:
        with self.counting:
            if (earlier := self.unsaved.setdefault((row["day"], row["key"], row["model"]), row)) is not row:
                add_counts(earlier, row)
            if is_new:
                self.tokens[row["day"], row["key"]] += row["input_tokens"] + row["output_tokens"]

    def tokens_today(self, key: str) -> int:
        return self.tokens[day(), key]

    def _write(self, rows: list[UsageRow]) -> None:
        path, oldest = self.folder / FILE, [day(DAYS_KEPT)]
        with closing(sqlite3.connect(path)) as database, database:
            if not _require_format(database, path):
                database.executescript(f"BEGIN; {_TABLE}; PRAGMA user_version = {FORMAT}; COMMIT")
            database.executemany(_ADD, rows)
            database.execute(f"INSERT INTO usage SELECT '', key, model, {_SUMS} {_OLD} GROUP BY 2, 3 {_OR_ADD}", oldest)
            database.execute(f"DELETE {_OLD}", oldest)

    def _learn_today(self) -> None:
        tokens: Counter[tuple[str, str]] = Counter()
        saved = stored(day(), self.folder)
        with self.counting:
            for row in (*saved, *self.unsaved.values()):
                tokens[row["day"], row["key"]] += row["input_tokens"] + row["output_tokens"]
            self.tokens = tokens

    def save(self, even_if_idle: bool = False) -> None:
        """Add the new counts to the database, and learn today's sums from it. Counts that it refuses are kept."""
        with self.saving:
            with self.counting:
                rows, self.unsaved = list(self.unsaved.values()), {}
            if not (rows or even_if_idle):
                return
            try:
                self._write(rows)
            except (sqlite3.Error, HostError) as error:
                for row in rows:
                    self._add(row, is_new=False)
                raise HostError(f"usage cannot be saved in {self.folder}, and is kept in memory: {error}") from error
            self._learn_today()
