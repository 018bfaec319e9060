"""clbench's public API. Names load on first use, so that listing plugins imports no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clbench.api import results as results
    from clbench.api import run as run
    from clbench.api import sweep as sweep
    from clbench.archives import files_below as files_below
    from clbench.archives import is_litter as is_litter
    from clbench.archives import members as members
    from clbench.blobs import Blob as Blob
    from clbench.blobs import digests as digests
    from clbench.classification import Classification as Classification
    from clbench.classification import Sample as Sample
    from clbench.classification import labelled_stream as labelled_stream
    from clbench.classification import natural as natural
    from clbench.compilation import Compiler as Compiler
    from clbench.conformance import check as check
    from clbench.download import Download as Download
    from clbench.errors import DataMissing as DataMissing
    from clbench.errors import UserError as UserError
    from clbench.hardware import has_bfloat16 as has_bfloat16
    from clbench.hardware import require_memory as require_memory
    from clbench.inference import choose_attention as choose_attention
    from clbench.inputs import Array as Array
    from clbench.inputs import Images as Images
    from clbench.inputs import Inputs as Inputs
    from clbench.inputs import Picture as Picture
    from clbench.inputs import tiles as tiles
    from clbench.pixels import Colours as Colours
    from clbench.progress import some as some
    from clbench.records import Metric as Metric
    from clbench.records import Predictions as Predictions
    from clbench.records import Record as Record
    from clbench.scenario import Scenario as Scenario
    from clbench.scenario import ScenarioConfig as ScenarioConfig
    from clbench.scenario import Stream as Stream
    from clbench.selfsupervised import Patch as Patch
    from clbench.selfsupervised import SelfSupervised as SelfSupervised
    from clbench.selfsupervised import SelfSupervisedConfig as SelfSupervisedConfig
    from clbench.selfsupervised import probed_stream as probed_stream
    from clbench.settings import Settings as Settings
    from clbench.source import source_fingerprint as source_fingerprint
    from clbench.specs import Reported as Reported
    from clbench.specs import ScenarioSpec as ScenarioSpec
    from clbench.specs import StrategySpec as StrategySpec
    from clbench.specs import hookimpl as hookimpl
    from clbench.state import Stateful as Stateful
    from clbench.storage import cache_dir as cache_dir
    from clbench.storage import cached as cached
    from clbench.storage import data_dir as data_dir
    from clbench.storage import reading_cache as reading_cache
    from clbench.strategy import Batch as Batch
    from clbench.strategy import Context as Context
    from clbench.strategy import FeatureConfig as FeatureConfig
    from clbench.strategy import SharedStart as SharedStart
    from clbench.strategy import Strategy as Strategy
    from clbench.strategy import Task as Task
    from clbench.sweeps.definition import Slurm as Slurm
else:
    _EXPORTS = {
        "api": ["results", "run", "sweep"],
        "archives": ["files_below", "is_litter", "members"],
        "blobs": ["Blob", "digests"],
        "classification": ["Classification", "Sample", "labelled_stream", "natural"],
        "compilation": ["Compiler"],
        "conformance": ["check"],
        "download": ["Download"],
        "errors": ["DataMissing", "UserError"],
        "hardware": ["has_bfloat16", "require_memory"],
        "inference": ["choose_attention"],
        "inputs": ["Array", "Images", "Inputs", "Picture", "tiles"],
        "pixels": ["Colours"],
        "progress": ["some"],
        "records": ["Metric", "Predictions", "Record"],
        "scenario": ["Scenario", "ScenarioConfig", "Stream"],
        "selfsupervised": ["Patch", "SelfSupervised", "SelfSupervisedConfig", "probed_stream"],
        "settings": ["Settings"],
        "source": ["source_fingerprint"],
        "specs": ["Reported", "ScenarioSpec", "StrategySpec", "hookimpl"],
        "state": ["Stateful"],
        "storage": ["cache_dir", "cached", "data_dir", "reading_cache"],
        "strategy": ["Batch", "Context", "FeatureConfig", "SharedStart", "Strategy", "Task"],
        "sweeps.definition": ["Slurm"],
    }
    _MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'clbench' has no attribute {name!r}")
        return getattr(import_module(f"clbench.{_MODULES[name]}"), name)
