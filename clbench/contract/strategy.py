"""What a strategy is, and all that the runner ever hands it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn

from clbench.base.seeds import derive
from clbench.base.settings import Neutral, Settings
from clbench.contract.state import Stateful, parts


class Start(NamedTuple):
    """A pretrained timm model on the CPU, whose first layer suits the data's bands."""

    network: Any
    mean: tuple[float, ...]
    std: tuple[float, ...]
    """Its normalisation, for pixels between 0 and 1."""
    architecture: str
    arguments: dict[str, Any]
    """What timm builds it from."""
    decoder: dict[str, Tensor]
    """The weights of a masked autoencoder's decoder, if the checkpoint has them."""


@dataclass(frozen=True)
class Context:
    device: torch.device
    seed: int
    shape: tuple[int, ...]
    """Of one sample: (features,) or (channels, height, width)."""
    classes: int
    """How many labels there are, or 0 in a self-supervised scenario."""
    tasks: int = 1
    backbone: Callable[[], tuple[Any, int]] | None = None
    """For a config that names a backbone but is not `frozen`: builds a trainable network from uint8 images
    to features on the device, and gives their number. Its parts are `preprocess` and `network`."""
    log: Callable[[str, Tensor | float], None] = lambda name, value: None
    """Records a number, such as a loss, under a name. It does not wait for the device."""
    steps: Callable[[Iterable[Any]], Iterable[Any]] = iter
    """Wraps a training loop of the strategy's own, so that only a few of its steps have their FLOPs
    counted."""
    inner_features: int = 0
    """How many of a sample's features come from the backbone's inner layers. Its usual ones follow them."""
    bands: Sequence[str] = ()
    """The names of the channels, if the images keep their bands. They are then float32, around 0 to 255."""
    start: Callable[[], Start] | None = None
    """Builds the network that a `StartConfig` names."""
    shared: Callable[[Hashable, Callable[[], Any]], Any] = lambda key, compute: compute()
    """Gives `compute()`, within `prepare_eval`. Runs that share their training compute it only once for each
    key, so the key must cover the `solving_settings` that it depends on, and nobody may change the result."""

    @property
    def sample_bytes(self) -> int:
        return math.prod(self.shape) * (4 if len(self.shape) == 1 or self.bands else 1)

    def generator(self, *purpose: str | int) -> torch.Generator:
        """A CPU generator that depends on nothing but the run's seed and `purpose`."""
        return torch.Generator().manual_seed(derive(self.seed, "strategy", *purpose))


@dataclass(frozen=True)
class Task:
    index: int
    """From 0."""
    samples: int
    epochs: int
    batch_size: int

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.samples // self.batch_size)

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch


class _Batch(NamedTuple):
    x: Tensor
    """float32 features, or uint8 images (samples, channels, height, width)."""
    y: Tensor
    """int64 labels; -1 in a self-supervised scenario."""
    task: Task
    step: int
    """From 0 within the task, counted through its epochs."""


class Batch(_Batch):
    """Copies on the run's device, which the strategy may keep or change."""

    @property
    def repeated(self) -> bool:
        """Whether it belongs to a later epoch, so that its samples have come before."""
        return self.step > 0 and self.step >= self.task.steps_per_epoch

    @cached_property
    def host_y(self) -> Tensor:
        """The labels on the CPU. The runner fills them in, so reading them does not wait for the device."""
        return self.y.cpu()

    @cached_property
    def places(self) -> Tensor:
        """A number on the CPU for each sample, below `task.samples`, which is the same in every epoch."""
        return self.step % self.task.steps_per_epoch * self.task.batch_size + torch.arange(len(self.x))


class SharedStart(NamedTuple):
    """A promise about the first task: `observe` changes nothing in it that matters later but `network`,
    draws nothing from the global generators, and does the same in every strategy with an equal `key`."""

    key: object
    """JSON that covers the code's version and every setting that affects the first task."""
    network: nn.Module


class FeatureConfig(Settings):
    """A strategy whose config derives from this gets frozen features instead of images."""

    backbone: str = "vit_large_patch16_224.augreg_in21k_ft_in1k"
    """A timm name, torchvision:NAME, NAME=FILE for local weights, scratch:NAME for random ones, or none for
    pixels. NAME@SIZE resizes."""
    precision: Literal["auto", "float32"] = "auto"
    """The precision of the backbone. auto uses 16 bits where the hardware has them and the features stay the
    same."""
    preprocess: Annotated[Literal["published", "pilot", "ranpac"], Neutral("published")] = "published"
    """How images reach the backbone: as its weights were published, or as in the code of PILOT or RanPAC."""
    inner_layers: Annotated[NonNegativeInt, Neutral(0)] = 0
    """How many evenly spaced blocks of a frozen backbone add their pooled outputs to its features."""

    @property
    def pretrained(self) -> bool:
        """Whether `backbone` names weights that the runner must find."""
        return self.backbone != "none"

    @property
    def frozen(self) -> bool:
        """Override this to receive images under some settings, as fine-tuning needs."""
        return True


class StartConfig(Settings):
    """A self-supervised strategy whose config derives from this can start from a pretrained network."""

    start: Annotated[str | None, Neutral(None)] = None
    """A timm model as `backbone` names it, or the id or exported folder of an earlier run."""

    @classmethod
    def suited_to(cls, start: Start) -> tuple[dict[str, Any], dict[str, Any]]:
        """The settings that this start fixes, and other defaults that go with it. Both override a preset."""
        return {}, {}


class Strategy(Stateful, ABC):
    """Implement `observe`, and `classify` or `embed`. The other methods are optional."""

    Config: ClassVar[type[Settings]] = Settings
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    small_preset: ClassVar[str | None] = None
    """The preset that a run suggests when it would take long on the CPU."""
    check_settings: ClassVar[Mapping[str, Any]] = {}
    """Settings that make the strategy small enough for `clbench check`, whose images have 8x8 pixels."""
    transient: ClassVar[tuple[str, ...]] = ("config", "context")
    precision = "float32"
    """The strategy's arithmetic, for the record."""
    learns = True
    """A trivial baseline that learns nothing sets this to False. It gets no batches and is evaluated once."""
    exemplars: int | None = 0
    """The most samples that it keeps from one task to the next, or None for no limit. Results show it."""
    answers_inside_task: ClassVar[bool | None] = None
    """Whether `classify` reflects every batch so far, also before `end_task`. `eval_every` needs that."""
    needs_boundaries: ClassVar[bool | None] = None
    """Whether it must know where a task ends. A class that overrides none of the task's hooks need not
    declare these two. One that does and declares nothing is taken to depend on its hooks."""
    rehearses = False
    """Whether a few steps show how much GPU memory it needs. The runner then tries those of a later task
    first."""
    extra_passes = 0
    """How often `revisit` is to see each finished task. Results show it."""
    training_only: ClassVar[tuple[str, ...]] = ()
    """Attributes that predictions do not need, and that a kept model leaves out. A class that changes how
    predictions are made does not inherit this."""
    solving_settings: ClassVar[tuple[str, ...]] = ()
    """Settings that only `prepare_eval` and the predictions read. A sweep trains once for runs that differ in
    no others, and evaluates a shallow copy of the strategy for each. A subclass does not inherit this."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.solving_settings = vars(cls).get("solving_settings", ())
        bases = [base for base in cls.__bases__ if issubclass(base, Strategy)]

        def overrides(*hooks: str) -> bool:
            return any(all(getattr(cls, hook) is not getattr(base, hook) for base in bases) for hook in hooks)

        if overrides("prepare_eval", "classify", "embed"):
            cls.training_only = vars(cls).get("training_only", ())
        if overrides("begin_task", "revisit", "end_task"):
            cls.answers_inside_task = vars(cls).get("answers_inside_task", False)
            cls.needs_boundaries = vars(cls).get("needs_boundaries", True)

    def __init__(self, config: Settings, context: Context) -> None:
        self.config = config
        self.context = context

    @classmethod
    def adaptation(cls, config: Any) -> "tuple[type[Strategy], Mapping[str, Any]] | None":
        """A strategy, and its settings, that trains the backbone on the first task. This one then gets the
        frozen features of the result."""
        return None

    def epochs_for(self, task: Task) -> int:
        """How many passes it takes over a task. The scenario's `task.epochs` is the most that it may take."""
        return task.epochs

    def begin_task(self, task: Task) -> None:
        """Called before the task's first batch, and not again when a run resumes within the task."""

    @abstractmethod
    def observe(self, batch: Batch) -> None: ...

    def revisit(self, batch: Batch) -> None:
        """Receives the `extra_passes`, between the last `observe` and `end_task`."""
        raise NotImplementedError(f"{type(self).__name__} declares extra_passes but has no revisit")

    def end_task(self, task: Task) -> None:
        """Called after the task's last batch."""

    def prepare_eval(self) -> None:
        """Work that only an evaluation needs. It counts as training time and changes no later result."""

    def classify(self, x: Tensor) -> Tensor:
        """Scores (samples, classes), of which the highest is the prediction."""
        raise NotImplementedError(f"{type(self).__name__} has no classify")

    def embed(self, x: Tensor) -> Tensor:
        """Representations (samples, features)."""
        raise NotImplementedError(f"{type(self).__name__} has no embed")

    def sample_bytes(self, tasks: Sequence[Task]) -> float:
        """The most that the samples which it gathers will take on the device. The runner checks this
        first."""
        return 0

    @classmethod
    def first_task_key(cls, config: Any) -> object:
        """JSON that is equal for the configs that share their first task, or None. Sweeps plan with it."""
        return None

    def shared_start(self) -> SharedStart | None:
        """Lets the runner train the first task once for several strategies."""
        return None

    def artifacts(self) -> dict[str, bytes]:
        """Files to keep beside the finished run, by name."""
        return {}

    def model_state(self) -> dict[str, Any]:
        """What a kept model holds."""
        state = self.state_dict()
        if "values" in state:
            state["values"] = {k: v for k, v in state["values"].items() if k not in self.training_only}
        return state

    def load_model_state(self, state: Mapping[str, Any]) -> None:
        self.load_state_dict(state)
        self.prepare_eval()

    def can_checkpoint(self) -> bool:
        """Return False while work is under way that `state_dict` would disturb. The runner asks again."""
        return True

    def parameter_count(self) -> int:
        """Without the frozen backbone, which the runner adds."""
        return sum(parameter.numel() for parameter in self._weights())

    def trainable_count(self) -> int:
        """The parameters that it learns."""
        return sum(parameter.numel() for parameter in self._weights() if parameter.requires_grad)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Puts its modules, also those in lists and helpers, in evaluation mode, without gradients, and
        back."""
        networks = self._networks()
        modes = {module: module.training for module in networks.modules()}
        networks.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            for module, mode in modes.items():
                module.training = mode

    def _networks(self) -> nn.Module:
        return nn.ModuleList(
            part for part in parts(self, transient=True).values() if isinstance(part, nn.Module)
        )

    def _weights(self) -> set[nn.Parameter]:
        own = {part for part in parts(self, transient=True).values() if isinstance(part, nn.Parameter)}
        return own.union(self._networks().parameters())
