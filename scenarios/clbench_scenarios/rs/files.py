"""Finds the data sets' files anywhere below a folder, and says what is missing."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from clbench import Blob, Download, data_dir, files_below, is_litter
from clbench_scenarios.rs import sources
from clbench_scenarios.rs.sources import SOURCES


class File(NamedTuple):
    blob: Blob
    match: re.Match[str]


class Collection:
    def __init__(self, given: Path | None) -> None:
        self.given, self.own = given, data_dir() / "rs"
        self.files: dict[str, dict[str, File]] = {name: {} for name in SOURCES}
        """Of each set, by a key that does not depend on where or how the file is kept."""
        for folder in filter(None, (given, self.own)):
            for path, blob in sorted(files_below(folder, _worth_opening), key=_preference):
                for name, source in SOURCES.items():
                    if (match := source.pattern.search(path)) and not sources.SENTINEL.search(path):
                        split = match.groupdict().get("split")
                        key = f"{split.lower()}/{match['key']}" if split else match["key"]
                        self.files[name].setdefault(key, File(blob, match))

    def missing(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if not self.files[name]]

    def report(self, name: str) -> str:
        source, found = SOURCES[name], self.files[name]
        if not found:
            return f"{source.title}: missing. Get it from {source.origin}"
        example = next(iter(found.values())).blob.name
        line = f"{source.title}: found {len(found):,}, such as {example}"
        if source.files and len(found) < source.files:
            line += f"\n  The whole set has {source.files:,} files. Get the rest from {source.origin}"
        return line

    def downloads(self, names: Sequence[str]) -> list[Download]:
        wanted = {}
        if "treesatai" in names:
            species = {key.lower().replace(".", "").rsplit("_", 4)[0] for key in self.files["treesatai"]}
            for name, md5 in sources.TREESATAI_MD5.items():
                if name not in species:
                    file = f"aerial_60m_{name}.zip"
                    wanted[file] = (
                        f"{sources.TREESATAI_URL}/{file}",
                        f"TreeSatAI, {name} (its 20 files are about 16 GB in all)",
                        f"md5:{md5}",
                    )
        if not self.files["ucmerced"]:
            wanted["UCMerced_LandUse.zip"] = (
                sources.UC_MERCED_URL,
                "UC Merced",
                f"md5:{sources.UC_MERCED_MD5}",
            )
        if not self.files["labels"]:
            wanted["multilabels.zip"] = (sources.LABELS_URL, "UC Merced's labels", "")
        folder = self._destination()
        return [
            Download(url, folder / file, about, checksum or None)
            for file, (url, about, checksum) in wanted.items()
            if not (folder / file).exists()
        ]

    def _destination(self) -> Path:
        """The given folder only if it holds nothing but our own downloads."""
        if not self.given:
            return self.own
        ours = re.compile(r"(aerial_60m_\w+|UCMerced_LandUse|multilabels)\.zip(\.unverified)?")
        names = (file.name for file in self.given.glob("*"))
        return self.given if all(is_litter(name) or ours.fullmatch(name) for name in names) else self.own


def _worth_opening(path: str) -> bool:
    return bool(sources.ARCHIVES.search(path)) and not sources.LEFT_SHUT.search(path)


def _preference(file: tuple[str, Blob]) -> tuple[bool, bool, bool, str]:
    """Of copies, the first wins: three bands before four, text before a workbook, unpacked before packed."""
    path, blob = file
    return "_rgbir." in path.lower(), path.lower().endswith(".xlsx"), blob.member is not None, path
