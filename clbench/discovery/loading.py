"""Imports a plugin's class and fingerprints its code, so that an edited plugin never gets an old result.

The code is the class's module and every module that it imports, however indirectly, from its own package or
from outside the installed libraries. Comments, docstrings and layout do not count.
"""

import ast
import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, reduce
from importlib.machinery import PathFinder
from pathlib import Path

import psutil

from clbench.base.files import fingerprint

Modules = dict[str, tuple[Path, str]]
"""The file and the hash of its code, by module name."""

_imported: Modules = {}
_added_folders: list[str] = []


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


def load(target: str) -> tuple[object, str]:
    """What `module:Name` or `file.py:Name` points at, as the files are now, and its code's fingerprint."""
    module, _, name = target.rpartition(":")
    if module == "__main__":
        return reduce(getattr, name.split("."), sys.modules[module]), ""  # its text may have changed since
    importlib.invalidate_caches()
    script = Path(module).expanduser().resolve() if module.endswith(".py") else None
    if script:
        module = f"_strategy_{fingerprint(str(script))[:12]}"
        _allow_imports_from(script.parent)
    modules = _closure(module, script or module_file(module))
    if any(_is_stale(name, *code) for name, code in modules.items()):
        _forget(modules)
    if script and module not in sys.modules:
        _execute(module, script)
    loaded = importlib.import_module(module)
    _imported.update(modules)
    return reduce(getattr, name.split("."), loaded), _fingerprint(modules)


def source_fingerprint(plugin: type) -> str:
    """Of the code of a class in a package, as this process has imported it."""
    modules = _closure(plugin.__module__, module_file(plugin.__module__))
    return _fingerprint({name: _imported.get(name, code) for name, code in modules.items()})


def _fingerprint(modules: Modules) -> str:
    return fingerprint(sorted([file.name, code] for file, code in modules.values()))[:10]


def _closure(first: str, file: Path | None) -> Modules:
    modules: Modules = {}
    waiting, met = [(first, file)], {first}
    while waiting:
        name, file = waiting.pop()
        if file and file.is_file() and _is_own(name, file, first):
            code, imports = _read(file, file.read_bytes(), name)
            modules[name] = file, code
            waiting += [(other, module_file(other)) for other in imports - met]
            met |= imports
    return modules


def _is_own(name: str, file: Path, first: str) -> bool:
    top = name.partition(".")[0]
    library = top in sys.stdlib_module_names or {"site-packages", "dist-packages"} & set(file.parts)
    return top != "clbench" and (not library or top == first.partition(".")[0] or top.startswith("clbench_"))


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


def _is_stale(name: str, file: Path, code: str) -> bool:
    """Whether this process, a notebook perhaps, may hold an earlier version."""
    if name in _imported:
        return _imported[name] != (file, code)
    started = psutil.Process().create_time() + 1  # which is up to a second early
    return name in sys.modules and file.stat().st_mtime > started


def _forget(modules: Modules) -> None:
    tops = {name.partition(".")[0] for name in modules}
    for name in [name for name in sys.modules if name.partition(".")[0] in tops]:
        del sys.modules[name]
        _imported.pop(name, None)
    for file, _ in modules.values():
        with suppress(OSError):  # bytecode misses an edit of the same length within the same second
            Path(importlib.util.cache_from_source(file)).unlink()


def _allow_imports_from(folder: Path) -> None:
    """One folder at a time, since two may have helpers of the same name."""
    if _added_folders != [str(folder)]:
        while _added_folders:
            sys.path[:] = [entry for entry in sys.path if entry is not _added_folders[-1]]
            earlier = Path(_added_folders.pop())
            _forget({name: code for name, code in _imported.items() if _lies_in(name, code[0], earlier)})
        _added_folders.append(str(folder))
        sys.path.append(_added_folders[-1])


def _lies_in(name: str, file: Path, folder: Path) -> bool:
    return file.parent == folder or file.is_relative_to(folder / name.partition(".")[0])


def _execute(name: str, file: Path) -> None:
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:  # unlike the loader, this leaves no bytecode in the user's folder
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
