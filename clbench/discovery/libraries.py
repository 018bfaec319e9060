"""Tells installed libraries from a plugin's own code, wherever either lies, and finds their versions."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


@cache
def built_in_packages() -> frozenset[str]:
    """The plugins that come with clbench."""
    return frozenset(p.module for p in metadata.distribution("clbench").entry_points.select(group="clbench"))


def is_library(top: str, file: Path, plugin_file: Path) -> bool:
    """Whether the top-level module `top`, in `file`, was installed and is not part of the plugin's
    project."""
    if top in sys.stdlib_module_names or {"site-packages", "dist-packages"} & set(file.parts):
        return True
    projects = list(_projects(top, file))
    return bool(projects) and not any(p and plugin_file.resolve().is_relative_to(p) for p in projects)


def versions(tops: Iterable[str], package: str) -> dict[str, str]:
    """The versions of the imported libraries `tops`, of the plugin's `package`, and of what that requires."""
    found: dict[str, str] = {}
    for top in sorted({*tops} - {package} - sys.stdlib_module_names):
        found |= _imported_versions(top)
    for distribution in _providers(package) if package else ():
        found[canonicalize_name(distribution.name)] = distribution.version
        for wanted in map(Requirement, distribution.requires or []):
            with suppress(metadata.PackageNotFoundError):
                if not wanted.marker or wanted.marker.evaluate({"extra": ""}):
                    found[canonicalize_name(wanted.name)] = metadata.version(wanted.name)
    return dict(sorted(found.items()))


@cache
def _imported_versions(top: str) -> dict[str, str]:
    """Unlike a plugin, a library is never imported anew within a process."""
    return {canonicalize_name(found.name): found.version for found in _providers(top)}


def _providers(top: str) -> list[metadata.Distribution]:
    """Most distributions are named after their module, which spares the search through all of them."""
    with suppress(metadata.PackageNotFoundError):
        return [metadata.distribution(top)]
    return [
        found
        for found in metadata.distributions()
        if _installed(found, top) or top in _lines(found, "top_level.txt")
    ]


def _installed(distribution: metadata.Distribution, top: str) -> bool:
    """Whether its list of files has this module. `packages_distributions` would take half a second."""
    files = f"\n{distribution.read_text('RECORD') or ''}"
    return f"\n{top}/" in files or f"\n{top}." in files


def _projects(top: str, file: Path) -> Iterator[Path | None]:
    """For each distribution that installed this file: its project's folder if it is editable, else None."""
    file = file.resolve()
    root = file.parents[file.name == "__init__.py"]
    for distribution in metadata.distributions(path=[str(root)]):  # pip install --target, or setup.py develop
        if _installed(distribution, top):
            yield None
        elif top in _lines(distribution, "top_level.txt"):
            yield root.parent if root.name == "src" else root
    for distribution in metadata.distributions():
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        if origin.get("dir_info", {}).get("editable"):
            project = Path(url2pathname(urlsplit(origin["url"]).path)).resolve()
            if file.is_relative_to(project) and _offers(distribution, top, root):
                yield project


def _offers(distribution: metadata.Distribution, top: str, root: Path) -> bool:
    """Other files may lie in an editable project's folder, such as a researcher's experiments."""
    links = (file.read_text().splitlines() for file in distribution.files or [] if file.suffix == ".pth")
    return (
        canonicalize_name(distribution.name) == canonicalize_name(top)
        or top in _lines(distribution, "top_level.txt")
        or any(str(root) in lines for lines in links)
    )


def _lines(distribution: metadata.Distribution, name: str) -> list[str]:
    return (distribution.read_text(name) or "").splitlines()
