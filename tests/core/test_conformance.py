import signal

import pytest
import timm
from safetensors.torch import save_file

import clbench
from clbench.conformance import properties
from clbench.conformance.properties import findings
from clbench.discovery import registry
from clbench_plugins import clbench_strategies
from support import faulty

VARIANTS = [
    ("aef-ocl", {"pseudo": "expected"}),
    ("er", {"policy": "reservoir"}),
    *(
        (name, {"momentum": 0.5, "hidden": [8], "dropout": 0.5})
        for name in ("er", "joint", "lwf", "agem", "gdumb")
    ),
]


@pytest.mark.parametrize(
    ("name", "settings"), [*((spec.name, {}) for spec in clbench_strategies()), *VARIANTS]
)
def test_every_built_in_strategy_passes(name, settings):
    clbench.check(name, settings)


@pytest.mark.parametrize("name", ["er", "agem"])
def test_fine_tuning_passes(name, tmp_path):
    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "w.safetensors")
    clbench.check(
        name, {"finetune": True, "backbone": f"test_resnet@40={tmp_path / 'w.safetensors'}", "memory": 8}
    )


@pytest.mark.parametrize(
    ("strategy", "failing", "message"),
    [
        (faulty.Forgetful, "resume is exact", "state_dict misses something"),
        (faulty.ChangedByPreparing, "evaluation leaves the state alone", "earlier evaluations change"),
        (faulty.CountsQuestions, "evaluation leaves the state alone", "predicting changes its state"),
        (faulty.BatchStatistics, "a prediction does not depend on its batch", "comes alone"),
        (faulty.CrashesOnOneSample, "late and rare classes do no harm", "NaN"),
        (faulty.KeepsTooMany, "declared memory is kept", "holds 8 samples, but declares exemplars = 5"),
        (faulty.HidesSamples, "declared memory is kept", "holds 8 samples"),
        (faulty.KeepsAllInDisguise, "declared memory is kept", "grows with the stream"),
        *(
            (strategy, "training ignores the solving settings", f"differ in {strategy.solving_settings[0]} ")
            for strategy in (faulty.TrainsWithIt, faulty.ReadsItEarly, faulty.SharesUnderOneKey)
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:std")
def test_a_broken_strategy_fails_the_property_it_breaks_and_no_other(strategy, failing, message):
    faults = {name: fault for name, fault in findings(strategy).items() if fault}
    if strategy is faulty.ChangedByPreparing:  # a kept model is prepared once more
        del faults["a kept model gives the same answers"]
    assert list(faults) == [failing]
    assert message in faults[failing]


def test_a_hang_fails_its_property_and_no_other():
    found = findings(faulty.HangsOnOneClass, time_limit=3)
    faults = {name: fault for name, fault in found.items() if fault}
    assert faults == {"late and rare classes do no harm": "a step did not finish in 3 s."}
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


def test_the_time_limit_starts_afresh_after_every_step(monkeypatch):
    left = []

    def slow_steps(candidate):
        def use_up_half(loop):
            left.append(signal.setitimer(signal.ITIMER_REAL, 5000)[0])

        candidate.run(pause=use_up_half)

    monkeypatch.setattr(properties, "PROPERTIES", [slow_steps])
    assert findings("ncm", time_limit=10_000) == {"slow steps": None}
    assert len(left) > 1
    assert min(left) > 5000


def test_an_unseeded_strategy_fails():
    with pytest.raises(AssertionError, match="one seed gives one result: two runs differ"):
        clbench.check(faulty.Unseeded)


def test_the_command(cli, refused, tmp_path):
    for name in ("Sound", "Forgetful"):
        registry.installed().strategies[name] = clbench.StrategySpec(name, "1", f"support.faulty:{name}")
    assert cli("check", "Sound").out.count("ok  ") == 11
    assert "FAILED  resume is exact" in cli("check", "Forgetful", code=1).out
    assert "Did you mean 'gamma'" in refused("check", "acil", "--set", "gama=1")
    assert not (tmp_path / "results").exists()
