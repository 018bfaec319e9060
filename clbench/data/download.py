"""Downloads that resume, and that take their final name only when they are whole."""

import hashlib
import re
import shutil
import time
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

from clbench.base.errors import UserError
from clbench.base.files import locked, writing
from clbench.base.progress import bar, note

PAUSES = (0, 2, 10)
"""The seconds before each further attempt."""
CANNOT_RESUME = re.compile(r"byte range|\b416\b")
LASTING = re.compile(r"\b4(?!08|16|29)\d\d Client Error|No connection adapters")


@dataclass(frozen=True)
class Download:
    url: str
    path: Path
    about: str
    """What it is, and how large."""
    checksum: str | None = None
    """As `sha256:...` or `md5:...`."""

    def fetch(self) -> None:
        folder = self.path.with_name(f".{self.path.name}.download")
        file = folder / "whole"
        with locked(self.path):
            if self.path.exists():
                return
            with writing(file):
                self._transfer(file)
                (folder / "usual").touch()
                shutil.copymode(folder / "usual", file)  # gdown's temporary file is for its owner alone
                fault = self._fault(file)
                file.replace(
                    kept := self.path.with_name(f"{self.path.name}.unverified") if fault else self.path
                )
                shutil.rmtree(folder)
        if fault:
            raise UserError(
                f"The download of {self.path.name} {fault}. It is kept as {kept}. The host may have sent an "
                "error page, or the publisher may have changed the file. If you trust it, rename it to "
                f"{self.path.name}. Otherwise try again later, or {self._by_hand}."
            )

    @property
    def _by_hand(self) -> str:
        return f"download {self.url} in a browser and save it as {self.path}"

    def _transfer(self, file: Path) -> None:
        from gdown.exceptions import DownloadError

        for pause in (*PAUSES, None):
            try:
                return self._attempt(file)
            except (OSError, DownloadError) as error:
                if CANNOT_RESUME.search(str(error)):
                    for part in list(file.parent.iterdir()):
                        part.replace(file) if self.checksum and not self._fault(part) else part.unlink()
                    if file.exists():
                        return
                if pause is None or LASTING.search(str(error)):
                    raise UserError(
                        f"Downloading {self.path.name} failed: {error}\n"
                        f"Run the command again to continue it, or {self._by_hand}."
                    ) from error
                note(f"Downloading {self.path.name} was cut short. Trying again.")
                time.sleep(pause)

    def _attempt(self, file: Path) -> None:
        import gdown  # answers the page that Google Drive puts before large files; plain addresses work too

        agent = None if urlsplit(self.url).hostname == "drive.google.com" else f"clbench/{version('clbench')}"
        with bar(self.path.name, None, "B") as progress:

            def show(done: int, total: int | None) -> None:
                progress.total = total
                progress.update(done - progress.n)

            gdown.download(
                self.url, str(file), quiet=True, use_cookies=False, resume=True, timeout=60, progress=show,
                user_agent=agent,
            )  # fmt: skip

    def _fault(self, file: Path) -> str | None:
        if self.checksum:
            algorithm, expected = self.checksum.split(":")
            with file.open("rb") as content:
                if (found := hashlib.file_digest(content, algorithm).hexdigest()) != expected:
                    return f"has the checksum {found} instead of {expected}"
        if self.path.suffix == ".zip" and not zipfile.is_zipfile(file):
            return "is not a zip archive"
        return None


def fetch_all(downloads: Sequence[Download]) -> None:
    """One that fails does not stop the others."""
    failures = []
    for download in downloads:
        try:
            download.fetch()
        except UserError as error:
            failures.append(str(error))
    if failures:
        raise UserError("\n".join([f"{len(failures)} of {len(downloads)} downloads failed.", *failures]))
