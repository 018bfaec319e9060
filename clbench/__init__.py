"""clbench's public API. Names load on first use, so that listing plugins imports no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clbench.api import results as results
    from clbench.api import run as run
    from clbench.api import sweep as sweep
    from clbench.base.errors import DataMissing as DataMissing
    from clbench.base.errors import UserError as UserError
    from clbench.base.files import cache_dir as cache_dir
    from clbench.base.files import cached as cached
    from clbench.base.files import data_dir as data_dir
    from clbench.base.files import reading_cache as reading_cache
    from clbench.base.progress import some as some
    from clbench.base.settings import Settings as Settings
    from clbench.compute.compilation import Compiler as Compiler
    from clbench.compute.hardware import has_bfloat16 as has_bfloat16
    from clbench.compute.hardware import require_memory as require_memory
    from clbench.compute.kernels import choose_attention as choose_attention
    from clbench.conformance.properties import check as check
    from clbench.contract.scenario import Scenario as Scenario
    from clbench.contract.scenario import ScenarioConfig as ScenarioConfig
    from clbench.contract.scenario import Stream as Stream
    from clbench.contract.specs import Reported as Reported
    from clbench.contract.specs import ScenarioSpec as ScenarioSpec
    from clbench.contract.specs import StrategySpec as StrategySpec
    from clbench.contract.specs import hookimpl as hookimpl
    from clbench.contract.state import Stateful as Stateful
    from clbench.contract.strategy import Batch as Batch
    from clbench.contract.strategy import Context as Context
    from clbench.contract.strategy import FeatureConfig as FeatureConfig
    from clbench.contract.strategy import SharedStart as SharedStart
    from clbench.contract.strategy import Strategy as Strategy
    from clbench.contract.strategy import Task as Task
    from clbench.data.archives import files_below as files_below
    from clbench.data.archives import is_litter as is_litter
    from clbench.data.archives import members as members
    from clbench.data.blobs import Blob as Blob
    from clbench.data.blobs import digests as digests
    from clbench.data.decoding import Colours as Colours
    from clbench.data.download import Download as Download
    from clbench.data.inputs import Array as Array
    from clbench.data.inputs import Images as Images
    from clbench.data.inputs import Inputs as Inputs
    from clbench.data.inputs import Picture as Picture
    from clbench.data.inputs import tiles as tiles
    from clbench.discovery.loading import source_fingerprint as source_fingerprint
    from clbench.protocols.classification import Classification as Classification
    from clbench.protocols.classification import Sample as Sample
    from clbench.protocols.classification import labelled_stream as labelled_stream
    from clbench.protocols.classification import natural as natural
    from clbench.protocols.probe import Patch as Patch
    from clbench.protocols.probe import SelfSupervised as SelfSupervised
    from clbench.protocols.probe import SelfSupervisedConfig as SelfSupervisedConfig
    from clbench.protocols.probe import probed_stream as probed_stream
    from clbench.records.schema import Metric as Metric
    from clbench.records.schema import Predictions as Predictions
    from clbench.records.schema import Record as Record
    from clbench.sweeps.definition import Slurm as Slurm
else:
    _EXPORTS = {
        "api": ["results", "run", "sweep"],
        "data.archives": ["files_below", "is_litter", "members"],
        "data.blobs": ["Blob", "digests"],
        "protocols.classification": ["Classification", "Sample", "labelled_stream", "natural"],
        "compute.compilation": ["Compiler"],
        "conformance.properties": ["check"],
        "data.download": ["Download"],
        "base.errors": ["DataMissing", "UserError"],
        "compute.hardware": ["has_bfloat16", "require_memory"],
        "compute.kernels": ["choose_attention"],
        "data.inputs": ["Array", "Images", "Inputs", "Picture", "tiles"],
        "data.decoding": ["Colours"],
        "base.progress": ["some"],
        "records.schema": ["Metric", "Predictions", "Record"],
        "contract.scenario": ["Scenario", "ScenarioConfig", "Stream"],
        "protocols.probe": ["Patch", "SelfSupervised", "SelfSupervisedConfig", "probed_stream"],
        "base.settings": ["Settings"],
        "discovery.loading": ["source_fingerprint"],
        "contract.specs": ["Reported", "ScenarioSpec", "StrategySpec", "hookimpl"],
        "contract.state": ["Stateful"],
        "base.files": ["cache_dir", "cached", "data_dir", "reading_cache"],
        "contract.strategy": ["Batch", "Context", "FeatureConfig", "SharedStart", "Strategy", "Task"],
        "sweeps.definition": ["Slurm"],
    }
    _MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'clbench' has no attribute {name!r}")
        return getattr(import_module(f"clbench.{_MODULES[name]}"), name)
