"""One run of a sweep, in a form that another process can carry out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from clbench.base.errors import UserError, described
from clbench.compute.allocator import reuse_memory
from clbench.discovery.resolve import ChosenScenario, choose_scenario
from clbench.engine.job import Job
from clbench.engine.runner import Extras, record_job
from clbench.engine.training import share
from clbench.records.schema import Failure
from clbench.records.store import Results


class Setting(NamedTuple):
    """A scenario as the user gave it."""

    name: str
    data: str | None
    preset: str | None
    settings: dict[str, Any]
    selecting: bool

    def choose(self) -> ChosenScenario:
        return choose_scenario(*self)


@dataclass(frozen=True)
class Order:
    run_ids: list[str]
    """The run's id, and those under which an earlier record format stored it."""
    title: str
    scenario: Setting
    strategy: str
    settings: dict[str, Any]
    seed: int
    label: str | None
    folder: Path
    names: tuple[str, str]
    """Of the scenario and the strategy, in the results."""
    notes: list[str]
    libraries: frozenset[str]
    """The modules that the scenario and the strategy import."""
    shared: tuple[str | None, str | None]
    """Keys of the work that it may have in common with other runs: preparing its inputs, and its first
    task."""
    board_id: str
    training_key: str | None
    """It is equal for the runs that can share all of their training."""
    built_in: bool
    """Whether all of the scenario's and the strategy's code comes with clbench."""

    @property
    def run_id(self) -> str:
        return self.run_ids[0]

    @property
    def log(self) -> Path:
        return self.folder / "logs" / f"{self.run_id}.log"

    def carry_out(
        self, device: str, followers: Sequence["Order"] = (), chosen: ChosenScenario | None = None
    ) -> ChosenScenario:
        """Returns its scenario, which a later order with an equal `Setting` need not read again."""
        try:
            job = self._job(device, chosen)
            extras = Extras(keep_model=False if job.chosen.selecting else None)
            others = {order._job(device, job.chosen): order.label for order in followers}
            record_job(job, self.seed, Results(self.folder), self.label, extras=extras, followers=others)
        except Exception as error:
            self.fail(described(error))
            raise
        return job.chosen

    def share(self, device: str, first_task: bool) -> None:
        share(self._job(device), self.seed, Results(self.folder), first_task)

    def _job(self, device: str, chosen: ChosenScenario | None = None) -> Job:
        reuse_memory()
        job = Job(
            chosen or self.scenario.choose(), self.strategy, self.scenario.preset, self.settings, device
        )
        if job.run_id(self.seed) != self.run_id:
            raise UserError("Its code, data or weights changed after the sweep began. Start it again.")
        return job

    def fail(self, error: str) -> Failure:
        scenario, strategy = self.names
        failure = Failure(
            run_id=self.run_id,
            scenario=scenario,
            strategy=strategy,
            seed=self.seed,
            error=error,
            board_id=self.board_id,
            config=self.settings,
        )
        Results(self.folder).put_failure(failure)
        return failure


class Poll(NamedTuple):
    running: list[Order]
    ended: list[tuple[Order, str]]
    """Since the last poll, each with the cause to give if it left neither a record nor a failure."""


class Workers(Protocol):
    def submit(self, orders: list[Order]) -> None: ...

    def wait(self) -> None:
        """Waits until the next poll is due."""

    def poll(self) -> Poll: ...

    def stop(self) -> None:
        """The sweep was interrupted."""
