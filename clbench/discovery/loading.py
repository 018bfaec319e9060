"""Imports a plugin's class as its files are now, also into a process that holds an earlier version."""

import importlib
import importlib.util
import sys
from contextlib import suppress
from functools import reduce
from pathlib import Path

import psutil

from clbench.base.files import fingerprint
from clbench.discovery.fingerprint import Code, Module, module_file, trace

Modules = dict[str, Module]

_imported: Modules = {}
_added_folders: list[str] = []


def load(target: str) -> tuple[object, Code]:
    """What `module:Name` or `file.py:Name` points at, as the files are now, and its code."""
    module, _, name = target.rpartition(":")
    if module == "__main__":
        return reduce(getattr, name.split("."), sys.modules[module]), Code(
            {}
        )  # its text may have changed since
    importlib.invalidate_caches()
    script = Path(module).expanduser().resolve() if module.endswith(".py") else None
    if script:
        module = f"_plugin_{fingerprint(str(script))[:12]}"
        _allow_imports_from(script.parent)
    code = trace(module, script or module_file(module))
    if any(_is_stale(name, *found) for name, found in code.modules.items()):
        _forget(code.modules)
    if script and module not in sys.modules:
        _execute(module, script)
    loaded = importlib.import_module(module)
    _imported.update(code.modules)
    return reduce(getattr, name.split("."), loaded), code


def source_fingerprint(plugin: type) -> str:
    """A hash of the code of a class in a package, as this process has imported it."""
    modules = trace(plugin.__module__, module_file(plugin.__module__)).modules
    return Code({name: _imported.get(name, found) for name, found in modules.items()}).whole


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
