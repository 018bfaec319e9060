"""Turns the names, files, presets and settings that a user gives into validated objects."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clbench import registry
from clbench.errors import UserError
from clbench.scenario import Scenario
from clbench.settings import validate
from clbench.specs import ScenarioSpec


@dataclass(frozen=True)
class ChosenScenario:
    name: str
    spec: ScenarioSpec
    scenario: Scenario


def choose_scenario(
    name: str | Path,
    data: str | Path | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> ChosenScenario:
    """`name` is a registered scenario or a TOML file. Settings override the preset, and that the file."""
    folder = Path(data).expanduser() if data else None
    file = Path(name).expanduser()
    if file.suffix.lower() == ".toml":
        values = _read_toml(file)
        name = str(values.pop("name", file.stem))
        spec = registry.installed().file_scenario(str(values.pop("kind", "classification")))
        folder = folder or file.parent
    else:
        values, name = {}, str(name)
        spec = registry.installed().scenario(name)
    scenario = registry.load(spec, Scenario)  # type: ignore[type-abstract]
    values |= {**scenario.presets.get(preset or "", {}), **(settings or {})}
    return ChosenScenario(name, spec, scenario(validate(scenario.Config, values, spec.name), folder))


def scenario_name(name: str) -> str:
    """What the results call a scenario that is given as on the command line."""
    file = Path(name).expanduser()
    return str(_read_toml(file).get("name", file.stem)) if file.suffix.lower() == ".toml" else name


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read the scenario file {file}: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise UserError(
            f"{file} is not valid TOML: {error}. Correct it and save it as UTF-8; "
            "a path with backslashes goes in single quotes."
        ) from error
