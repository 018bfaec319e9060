"""Finds and hashes the code of a plugin's class, without importing it.

The code is the class's module and every module that it imports, however indirectly, but for installed
libraries and clbench's core. Comments, docstrings and layout do not count.
"""

import ast
import hashlib
import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from clbench.base.files import fingerprint
from clbench.discovery.libraries import built_in_packages, is_library
from clbench.records.format1 import RELEASED_IMPORTS


class Module(NamedTuple):
    file: Path
    hash: str


@dataclass(frozen=True)
class Code:
    modules: dict[str, Module]
    libraries: frozenset[str] = frozenset()
    """The names of the libraries' modules that the code imports."""
    direct: frozenset[str] = frozenset()
    """The names that its own part imports."""

    @property
    def whole(self) -> str:
        """A hash of all of it. It keys checkpoints and shared work, and is kept as provenance."""
        return _hash(list(self.modules.values()))

    @property
    def own(self) -> str:
        """A hash of the part that does not come with clbench, or nothing if there is no such part."""
        own = [module for name, module in self.modules.items() if _top(name) not in built_in_packages()]
        own += (
            Module(Path(file), code) for name in self.direct for file, code in RELEASED_IMPORTS.get(name, ())
        )
        return _hash(own) if own else ""


def module_file(name: str) -> Path | None:
    """Imports nothing."""
    top, *parts = name.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return None
    for part in parts:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or []))
    return Path(spec.origin) if spec and spec.origin and spec.has_location else None


def trace(first: str, first_file: Path | None) -> Code:
    """The code that is reached from the module `first`."""
    if not (first_file and first_file.is_file()):
        return Code({})

    @cache
    def installed(top: str, file: Path) -> bool:
        outermost = module_file(top) or _below(top, file)  # a namespace package has no file of its own
        return top not in (_top(first), *built_in_packages()) and is_library(top, outermost, first_file)

    modules, libraries = {}, set()
    direct: set[str] = set()
    waiting: list[tuple[str, Path | None]] = [(first, first_file)]
    met = {first}
    while waiting:
        name, file = waiting.pop()
        if not (file and file.is_file()) or _top(name) == "clbench":
            continue
        if name != first and installed(_top(name), file):
            libraries.add(name)
        else:
            code, imports = _read(file, file.read_bytes(), name)
            modules[name] = Module(file, code)
            waiting += [(other, module_file(other)) for other in imports - met]
            met |= imports
            direct |= set() if _top(name) in built_in_packages() else imports
    return Code(modules, frozenset(libraries), frozenset(direct))


def _below(top: str, file: Path) -> Path:
    return next((folder / "__init__.py" for folder in file.parents if folder.name == top), file)


def _top(name: str) -> str:
    return name.partition(".")[0]


def _hash(modules: list[Module]) -> str:
    return fingerprint(sorted([module.file.name, module.hash] for module in modules))[:10]


@lru_cache(1024)
def _read(file: Path, content: bytes, name: str) -> tuple[str, frozenset[str]]:
    """The hash of the code, and the names that it may import."""
    if file.suffix != ".py":
        return hashlib.sha256(content).hexdigest(), frozenset()
    tree = ast.parse(content, file)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [
                s for s in node.body if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))
            ]
    package = name if file.name == "__init__.py" else name.rpartition(".")[0]
    return fingerprint(ast.unparse(tree)), frozenset(_imports(tree, package))


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from (alias.name.rsplit(".", n)[0] for n in range(alias.name.count(".") + 1))
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
