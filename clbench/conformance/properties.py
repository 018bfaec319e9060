"""The properties that every strategy must have, as `clbench check` tests them."""

import io
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clbench.base.errors import described
from clbench.compute.determinism import exact_kernels, seeded
from clbench.conformance.streams import AWKWARD, EVEN, USUAL, Counts, Trial
from clbench.conformance.variations import another_value
from clbench.contract.specs import ScenarioSpec
from clbench.contract.state import layout, retained_bytes, tensors
from clbench.contract.strategy import Strategy, Task
from clbench.discovery import registry
from clbench.discovery.resolve import ChosenScenario
from clbench.engine.adaptation import adapt
from clbench.engine.followers import Leader
from clbench.engine.growth import restore
from clbench.engine.job import Job
from clbench.engine.loop import Loop, evaluation_seed
from clbench.engine.meters import Meters
from clbench.engine.questions import Questions
from clbench.records.schema import Predictions

RESUMES = 6


class Fault(Exception):
    pass


class Hang(BaseException):
    """Not an Exception, which a strategy might swallow."""


class OwnLoop(Leader):
    shares_first_task = False


class LastEvaluationOnly(OwnLoop):
    def evaluate(self, task: Task) -> Predictions:
        return super().evaluate(task) if task is self.tasks[-1] or not self.strategy.learns else {}


class Candidate:
    def __init__(self, given: str | type[Strategy], settings: Mapping[str, Any] | None, device: str) -> None:
        self.given, self.settings, self.device = given, settings, device
        self.spec = registry.installed().strategy(given)
        self.strategy, _ = registry.load(self.spec, Strategy)  # type: ignore[type-abstract]
        self.usual = self.job(USUAL)
        self.after_step: Callable[[], object] = lambda: None

    def job(self, counts: Counts, **protocol: Any) -> Job:
        trains_backbone = not getattr(self.strategy.Config.model_construct(), "frozen", True)
        defaults = {**({} if trains_backbone else {"backbone": "none"}), **self.strategy.check_settings}
        scenario = Trial(counts, self.spec.kind == "classification", defaults, **protocol)
        chosen = ChosenScenario("check", ScenarioSpec("check", "1", "", kind=self.spec.kind), scenario)
        return Job(chosen, self.given, settings=self.settings, device=self.device)

    def run(
        self,
        job: Job | None = None,
        kind: type[OwnLoop] = OwnLoop,
        pause: Callable[[Loop], None] = lambda loop: None,
        checkpoint: bytes | None = None,
        followers: Sequence[Job] = (),
    ) -> OwnLoop:
        def between_batches() -> None:
            self.after_step()
            pause(loop)

        job = job or self.usual
        if job.adaptation:
            with tempfile.TemporaryDirectory() as folder:
                job, _ = adapt(job, 0, Path(folder, "adaptation.pt"))
        with exact_kernels(job.device, job.deterministic):
            job.prepared  # noqa: B018  (before seeding, as in a run)
            with seeded(0, job.device):
                loop = kind(job, 0, Meters(job.device))
                if checkpoint:
                    loop.load_state_dict(torch.load(io.BytesIO(checkpoint), weights_only=True))
                loop.lead(followers)
                loop.run(between_batches)
        return loop

    def ask(self, loop: Loop, rows: Sequence[int]) -> Any:
        """Questions the strategy again after its last task."""
        questions = Questions(
            self.spec.name, loop.strategy, loop.feed, loop.tasks[-1], np.concatenate(loop.rows)
        )
        with exact_kernels(loop.job.device), seeded(1, loop.job.device), loop.strategy.evaluating():
            method = "classify" if self.spec.kind == "classification" else "embed"
            return questions(method, loop.job.stream.held_out["test"][list(rows)])

    def one_seed_gives_one_result(self) -> None:
        if not _same(self.run().predictions, self.run().predictions):
            raise Fault("two runs differ. Draw only from the global generators or context.generator.")

    def resume_is_exact(self) -> None:
        saved: list[tuple[str, bytes]] = []

        def save(loop: Loop) -> None:
            if loop.strategy.can_checkpoint():
                retained_bytes((state := loop.state_dict())["strategy"])
                torch.save(state, file := io.BytesIO())
                saved.append((f"task {len(loop.predictions) + 1} after batch {loop.step}", file.getvalue()))

        whole = self.run().predictions
        if not _same(self.run(pause=save).predictions, whole):
            raise Fault("saving a checkpoint changes the result. Override can_checkpoint.")
        for where, checkpoint in saved[:: max(1, len(saved) // RESUMES)]:
            if not _same(self.run(checkpoint=checkpoint).predictions, whole):
                raise Fault(f"resumed in {where}, it gives another result. Its state_dict misses something.")

    def a_kept_model_gives_the_same_answers(self) -> None:
        loop = self.run()
        expected, trained = self.ask(loop, range(8)), loop.strategy
        torch.save(trained.model_state(), file := io.BytesIO())

        def load(fresh: Strategy) -> None:
            with seeded(evaluation_seed(0, loop.tasks[-1].index), loop.job.device):
                fresh.load_model_state(torch.load(io.BytesIO(file.getvalue()), weights_only=True))

        with exact_kernels(loop.job.device), seeded(1, loop.job.device):
            loop.strategy = restore(
                type(trained)(trained.config, trained.context),
                load,
                layout(trained, trained.training_only),
                loop.history(),
                trained.training_only,
            )
        if not _close(expected, self.ask(loop, range(8))):
            raise Fault("its answers change. They need something that is transient or in training_only.")

    def evaluation_leaves_the_state_alone(self) -> None:
        loop = self.run()
        if not _same(self.run(kind=LastEvaluationOnly).predictions[-1:], loop.predictions[-1:]):
            raise Fault("earlier evaluations change the last result. Keep what they compute apart.")
        before = [tensor.clone() for tensor in tensors(loop.strategy.state_dict())]
        self.ask(loop, range(5))
        after = list(tensors(loop.strategy.state_dict()))
        if len(before) != len(after) or not all(map(torch.equal, before, after)):
            raise Fault("predicting changes its state.")

    def a_prediction_does_not_depend_on_its_batch(self) -> None:
        loop = self.run()
        together = self.ask(loop, range(8))
        alone = np.concatenate([self.ask(loop, [row]) for row in range(8)])
        if not _close(together, alone):
            raise Fault("a sample's answer differs when it comes alone. Use no batch statistics or dropout.")

    def late_and_rare_classes_do_no_harm(self) -> None:
        self.run(self.job(AWKWARD))

    def declared_memory_is_kept(self) -> None:
        if (declared := self.run().strategy.exemplars) is None:
            return
        # Streams in which every class of every task could fill the memory: twice as long must cost no more.
        size = max(declared, 10)
        short, long = (self.run(self.job([[n * size] * 3] * 2)) for n in (1, 2))
        held = _samples_held(long)
        if held > declared:
            raise Fault(f"it holds {held} samples, but declares exemplars = {declared}.")
        sizes = [retained_bytes(loop.strategy.state_dict()) for loop in (short, long)]
        if sizes[1] > sizes[0]:
            raise Fault(f"its state grows with the stream, from {sizes[0]:,} to {sizes[1]:,} bytes.")

    def it_answers_inside_a_task_if_it_says_so(self) -> None:
        if not self.strategy.answers_inside_task:
            return
        plain = self.run(self.job(EVEN, epochs=1)).predictions
        for ours, theirs in zip(
            self.run(self.job(EVEN, epochs=1, eval_every=10)).predictions, plain, strict=True
        ):
            if not _close(theirs["answers"], ours["answers"]):
                raise Fault("evaluations inside a task change its result. Keep what they compute apart.")
            if not _close(ours["answers"], ours["anytime_answers"][-1]):
                raise Fault("end_task changes its answers. Declare answers_inside_task = False.")

    def it_needs_no_boundaries_if_it_says_so(self) -> None:
        if self.strategy.needs_boundaries is not False or self.strategy.answers_inside_task is False:
            return
        told, hidden = (
            self.run(self.job(USUAL, epochs=1, boundaries=flag)).predictions for flag in (True, False)
        )
        if not all(_close(a["answers"], b["answers"]) for a, b in zip(told, hidden, strict=True)):
            raise Fault("its answers change when the tasks are hidden. Declare needs_boundaries = True.")

    def training_ignores_the_solving_settings(self) -> None:
        if not self.usual.training_key(0):
            return
        alone = self.run().predictions
        for key in self.strategy.solving_settings:
            if not (change := another_value(self.usual.config, key)):
                continue
            settings = {**(self.settings or {}), **change}
            other = Job(self.usual.chosen, self.given, settings=settings, device=self.device)
            leader = self.run(followers=[other])
            if not _same(leader.predictions, alone) or not all(
                _same(follower.predictions, self.run(other).predictions) for follower in leader.followers
            ):
                raise Fault(
                    f"runs that differ in {key} give other results when they share their training. Remove "
                    "it from solving_settings, or read it only when preparing or making predictions."
                )

    def a_shared_first_task_is_the_same(self) -> None:
        if not (ours := self.first_task()):
            return
        values = self.usual.config.model_dump()
        for base in self.strategy.__mro__[1:]:
            if issubclass(base, Strategy):
                settings = {key: value for key, value in values.items() if key in base.Config.model_fields}
                try:
                    theirs = self.first_task(
                        Job(self.usual.chosen, base, settings=settings, device=self.device)
                    )
                except Exception:  # it is only a base for others, and cannot run by itself
                    continue
                if theirs and theirs[0] == ours[0] and not all(map(torch.equal, ours[1], theirs[1])):
                    raise Fault(f"it shares its first task with {base.__name__}, but trains it differently.")

    def first_task(self, job: Job | None = None) -> tuple[object, list[Tensor]] | None:
        """The key of the shared start, and the weights after the first task's last `observe`."""
        found = []

        def keep(loop: Loop) -> None:
            if (
                not loop.predictions
                and loop.step == loop.tasks[0].steps
                and (start := loop.strategy.shared_start())
            ):
                found.append((start.key, [weight.clone() for weight in start.network.state_dict().values()]))

        self.run(job, pause=keep)
        return found[0] if found else None


PROPERTIES = (
    Candidate.one_seed_gives_one_result,
    Candidate.resume_is_exact,
    Candidate.a_kept_model_gives_the_same_answers,
    Candidate.evaluation_leaves_the_state_alone,
    Candidate.a_prediction_does_not_depend_on_its_batch,
    Candidate.late_and_rare_classes_do_no_harm,
    Candidate.declared_memory_is_kept,
    Candidate.it_answers_inside_a_task_if_it_says_so,
    Candidate.it_needs_no_boundaries_if_it_says_so,
    Candidate.training_ignores_the_solving_settings,
    Candidate.a_shared_first_task_is_the_same,
)


def _same(first: Sequence[Predictions], second: Sequence[Predictions]) -> bool:
    return all(np.array_equal(a["answers"], b["answers"]) for a, b in zip(first, second, strict=True))


def _close(expected: Any, found: Any) -> bool:
    """To a thousandth of the largest answer."""
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return bool(np.allclose(expected, found, rtol=0, atol=1e-3 * scale))


def _samples_held(loop: Loop) -> int:
    """Training samples that stand unchanged in the state, or in an attribute that is not saved."""
    samples = loop.feed.take(torch.from_numpy(np.concatenate(loop.rows))).cpu().flatten(1).float()
    wanted, width = {row.tobytes() for row in samples.numpy()}, samples.shape[1]

    def rows(value: object) -> Iterator[bytes]:
        if isinstance(value, Tensor) and value.numel() % width == 0:
            yield from (row.tobytes() for row in value.detach().cpu().float().reshape(-1, width).numpy())
        elif isinstance(value, dict | list | tuple):
            for item in value.values() if isinstance(value, dict) else value:
                yield from rows(item)

    return len(wanted.intersection(rows([loop.strategy.state_dict(), vars(loop.strategy)])))


@contextmanager
def _time_limit(seconds: float) -> Iterator[Callable[[], object]]:
    """Yields a function that starts the time afresh, so that a busy machine is not taken for a hang.

    Only the main thread of a Unix process can be interrupted by an alarm.
    """
    if not hasattr(signal, "SIGALRM") or threading.current_thread() is not threading.main_thread():
        yield lambda: None
        return

    def ring(*_: object) -> None:
        raise Hang

    before = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield lambda: signal.setitimer(signal.ITIMER_REAL, seconds)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def findings(
    strategy: str | type[Strategy],
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    time_limit: float = 120,
) -> dict[str, str | None]:
    """For each property, what is wrong, or None."""
    candidate = Candidate(strategy, settings, device)
    found: dict[str, str | None] = {}
    for test in PROPERTIES:
        name = test.__name__.replace("_", " ")
        try:
            with _time_limit(time_limit) as candidate.after_step:
                test(candidate)
            found[name] = None
        except Hang:
            found[name] = f"a step did not finish in {time_limit:g} s."
        except Fault as fault:
            found[name] = str(fault)
        except Exception as error:
            found[name] = described(error)
    return found


def check(
    strategy: str | type[Strategy],
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    time_limit: float = 120,
) -> None:
    """For a plugin's own tests: raises AssertionError unless the strategy has every property.

    `strategy` is a registered name, `file.py:Class`, or a class at the top level of its module.
    It counts as hanging if one step takes more than `time_limit` seconds.
    """
    found = findings(strategy, settings, device, time_limit)
    if faults := [f"{name}: {fault}" for name, fault in found.items() if fault]:
        raise AssertionError("\n".join(faults))
