"""clbench's public API. Names load on first use, so that listing plugins imports no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clbench.blobs import Blob as Blob
    from clbench.classification import Classification as Classification
    from clbench.classification import Sample as Sample
    from clbench.classification import labelled_stream as labelled_stream
    from clbench.classification import natural as natural
    from clbench.download import Download as Download
    from clbench.errors import DataMissing as DataMissing
    from clbench.errors import UserError as UserError
    from clbench.hardware import require_memory as require_memory
    from clbench.inputs import Array as Array
    from clbench.inputs import Images as Images
    from clbench.inputs import Inputs as Inputs
    from clbench.progress import some as some
    from clbench.records import Metric as Metric
    from clbench.records import Record as Record
    from clbench.runner import run as run
    from clbench.scenario import Scenario as Scenario
    from clbench.scenario import ScenarioConfig as ScenarioConfig
    from clbench.scenario import Stream as Stream
    from clbench.settings import Settings as Settings
    from clbench.specs import ScenarioSpec as ScenarioSpec
    from clbench.specs import StrategySpec as StrategySpec
    from clbench.specs import hookimpl as hookimpl
    from clbench.state import Stateful as Stateful
    from clbench.storage import data_dir as data_dir
    from clbench.strategy import Batch as Batch
    from clbench.strategy import Context as Context
    from clbench.strategy import FeatureConfig as FeatureConfig
    from clbench.strategy import Strategy as Strategy
    from clbench.strategy import Task as Task
else:
    _EXPORTS = {
        "blobs": ["Blob"],
        "classification": ["Classification", "Sample", "labelled_stream", "natural"],
        "download": ["Download"],
        "errors": ["DataMissing", "UserError"],
        "hardware": ["require_memory"],
        "inputs": ["Array", "Images", "Inputs"],
        "progress": ["some"],
        "records": ["Metric", "Record"],
        "runner": ["run"],
        "scenario": ["Scenario", "ScenarioConfig", "Stream"],
        "settings": ["Settings"],
        "specs": ["ScenarioSpec", "StrategySpec", "hookimpl"],
        "state": ["Stateful"],
        "storage": ["data_dir"],
        "strategy": ["Batch", "Context", "FeatureConfig", "Strategy", "Task"],
    }
    _MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'clbench' has no attribute {name!r}")
        return getattr(import_module(f"clbench.{_MODULES[name]}"), name)
