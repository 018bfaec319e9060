"""Turns the names, files, presets and settings that a user gives into validated objects."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from clbench.base.progress import note
from clbench.base.settings import read_toml, validate
from clbench.contract.scenario import Scenario, Stream
from clbench.contract.specs import ScenarioSpec
from clbench.discovery import registry


@dataclass(frozen=True)
class ChosenScenario:
    name: str
    spec: ScenarioSpec
    scenario: Scenario
    selecting: bool = False
    """Whether a part of the training data stands in for the scored split."""

    @cached_property
    def listed(self) -> tuple[Stream, float]:
        """The stream, and the seconds that listing and fingerprinting it took."""
        start = time.perf_counter()
        stream = self.scenario.stream()
        for message in stream.notes:
            note(message)
        if self.selecting:
            stream = self.scenario.for_selection(stream)
        stream.fingerprint  # noqa: B018
        return stream, time.perf_counter() - start


def choose_scenario(
    name: str | Path,
    data: str | Path | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    selecting: bool = False,
) -> ChosenScenario:
    """`name` is a registered scenario or a TOML file. Settings override the preset, and that the file."""
    folder = Path(data).expanduser() if data else None
    file = Path(name).expanduser()
    if file.suffix.lower() == ".toml":
        values = read_toml(file)
        name = str(values.pop("name", file.stem))
        spec = registry.installed().file_scenario(str(values.pop("kind", "classification")))
        folder = folder or file.parent
    else:
        values, name = {}, str(name)
        spec = registry.installed().scenario(name)
    scenario, code = registry.load(spec, Scenario)  # type: ignore[type-abstract]
    # The built-in boards outlive releases: `clbench verify` holds their code to the submitted scores.
    if not spec.target.startswith("clbench_scenarios."):
        spec = replace(spec, version=f"{spec.version}+{code}")
    values |= {**scenario.presets.get(preset or "", {}), **(settings or {})}
    config = validate(scenario.Config, values, spec.name)
    return ChosenScenario(name, spec, scenario(config, folder), selecting)


def scenario_name(name: str) -> str:
    """What the results call a scenario that is given as on the command line."""
    file = Path(name).expanduser()
    return str(read_toml(file).get("name", file.stem)) if file.suffix.lower() == ".toml" else name
