"""Downloads that resume, and that take their final name only when they are whole."""

import hashlib
import zipfile
from dataclasses import dataclass
from pathlib import Path

from clbench.base.errors import UserError
from clbench.base.files import locked
from clbench.base.progress import bar


@dataclass(frozen=True)
class Download:
    url: str
    path: Path
    about: str
    checksum: str | None = None
    """As `sha256:...` or `md5:...`."""

    def fetch(self) -> None:
        import gdown  # answers the page that Google Drive puts before large files; plain addresses work too

        unchecked = self.path.with_name(f".{self.path.name}.unchecked")
        by_hand = f"download {self.url} in a browser and save it as {self.path}"
        with locked(self.path):
            if self.path.exists():
                return
            try:
                with bar(self.path.name, None, "B") as progress:

                    def show(done: int, total: int | None) -> None:
                        progress.total = total
                        progress.update(done - progress.n)

                    gdown.download(
                        self.url, str(unchecked), quiet=True, use_cookies=False, resume=True, timeout=60,
                        progress=show,
                    )  # fmt: skip
            except (OSError, gdown.exceptions.DownloadError) as error:
                raise UserError(
                    f"Downloading {self.path.name} failed: {error}\n"
                    f"Run the command again to continue it, or {by_hand}."
                ) from error
            if fault := self._fault(unchecked):
                unchecked.unlink()
                raise UserError(f"The download of {self.path.name} {fault}. Try again later, or {by_hand}.")
            unchecked.replace(self.path)

    def _fault(self, file: Path) -> str | None:
        if self.checksum:
            algorithm, expected = self.checksum.split(":")
            with file.open("rb") as content:
                if (found := hashlib.file_digest(content, algorithm).hexdigest()) != expected:
                    return f"has the checksum {found} instead of {expected}"
        if self.path.suffix == ".zip" and not zipfile.is_zipfile(file):
            return "is not a zip archive"
        return None
