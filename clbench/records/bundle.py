"""The submitted results of one leaderboard: a results folder whose records are compressed."""

import gzip
import zlib
from pathlib import Path
from typing import Any

from clbench.records.schema import Record
from clbench.records.store import Results

LARGEST_FILE = 20_000_000
"""In bytes. It holds for an unpacked record too."""


class Bundle(Results):
    """A record that was submitted as plain JSON stays so."""

    def path(self, run_id: str) -> Path:
        plain = super().path(run_id)
        return plain if plain.exists() else plain.with_suffix(".json.gz")

    def ids(self) -> list[str]:
        packed = (path.name.removesuffix(".json.gz") for path in self.runs.glob("[!.]*.json.gz"))
        return sorted([*super().ids(), *packed])

    def amend(self, run_id: str, **changes: Any) -> Record | None:
        """No run writes here, and the file of a lock would end up in the submission."""
        if record := self.get(run_id):
            self.put(record := record.model_copy(update=changes))
        return record

    def _read(self, path: Path) -> bytes:
        if path.suffix != ".gz":
            return super()._read(path)
        try:
            with gzip.open(path) as file:
                return file.read(LARGEST_FILE)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            return b""

    def _encoded(self, record: Record) -> bytes:
        content = super()._encoded(record)
        return gzip.compress(content, mtime=0) if self.path(record.run_id).suffix == ".gz" else content
