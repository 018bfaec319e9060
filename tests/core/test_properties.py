"""Metrics, streams and identities, on generated cases."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, recall_score

import clbench
from clbench.board.model import settings as as_flags
from clbench.cli.options import parse_settings
from clbench.records.schema import run_ids
from clbench_plugins.gradient.er import ErConfig

quick = settings(max_examples=60, derandomize=True, database=None, deadline=None)
SAMPLES = st.lists(
    st.tuples(
        st.sampled_from(["NA", "007", "7", "é", "b"]),
        st.sampled_from(["train"] * 3 + ["test"]),
        st.sampled_from("xyz"),
    ),
    min_size=2,
    max_size=80,
).filter(lambda rows: len({split for _, split, _ in rows}) == 2)
CONFIGS = st.fixed_dictionaries(
    {},
    optional={
        "lr": st.floats(1e-9, 1e9) | st.just(1),
        "memory": st.integers(1, 10**6),
        "hidden": st.lists(st.integers(1, 9), max_size=2),
        "policy": st.sampled_from(["balanced", "reservoir"]),
    },
)


class Scenario(clbench.Classification):
    def __init__(self, rows):
        self.samples = [clbench.Sample(str(i), *row) for i, row in enumerate(rows)]

    def stream(self):
        return clbench.labelled_stream(clbench.Array(np.zeros((len(self.samples), 1))), self.samples)


@quick
@given(SAMPLES)
def test_every_sample_is_in_one_part_with_its_label_and_in_order(rows):
    stream = Scenario(rows).stream()
    assert list(stream.tasks) == list(dict.fromkeys(task for _, split, task in rows if split == "train"))
    for name, members in stream.tasks.items():
        assert members.tolist() == [i for i, row in enumerate(rows) if row[1:] == ("train", name)]
    assert stream.held_out["test"].tolist() == [i for i, row in enumerate(rows) if row[1] == "test"]
    assert [stream.classes[label] for label in stream.labels] == [row[0] for row in rows]


@quick
@given(SAMPLES, st.integers(0, 99))
def test_amca_is_the_mean_recall_of_the_classes_that_are_scored(rows, seed):
    stream = (scenario := Scenario(rows)).stream()
    truth = stream.labels[stream.held_out["test"]]
    guesses = np.random.default_rng(seed).integers(len(stream.classes), size=(len(stream.tasks), len(truth)))
    final = {m.name: m.value for m in scenario.score(stream, [{"class": guess} for guess in guesses])}
    recalls = [recall_score(truth, guess, labels=np.unique(truth), average="macro") for guess in guesses]
    assert final["amca"] == pytest.approx(np.mean(recalls))
    assert final["accuracy"] == pytest.approx(accuracy_score(truth, guesses[-1]))


@quick
@given(SAMPLES, st.integers(1, 9))
def test_selection_divides_the_training_rows_and_sees_no_scored_one(rows, times):
    stream = (scenario := Scenario(rows * times)).stream()
    assume(any(np.bincount(stream.labels[members]).max() >= 5 for members in stream.tasks.values()))
    part = scenario.for_selection(stream)
    used = np.concatenate([*part.tasks.values(), *part.held_out.values()])
    assert sorted(used) == sorted(np.concatenate(list(stream.tasks.values())))
    for name, members in stream.tasks.items():
        assert set(stream.labels[part.tasks[name]]) == set(stream.labels[members])
        assert part.tasks[name][-1] == members[-1]


@quick
@given(st.integers(1, 50), st.integers(0, 2**63 - 1), st.integers(0, 3))
def test_a_shuffled_order_is_a_repeatable_permutation(count, seed, epoch):
    config, rows = clbench.ScenarioConfig(shuffle=True), np.arange(count) * 3
    first, second = (config.order(rows, seed, 0, epoch).tolist() for _ in range(2))
    assert first == second
    assert sorted(first) == rows.tolist()


def identity(values):
    return run_ids([], ["er", "1", ErConfig(**values).model_dump(mode="json")], 0)


@quick
@given(CONFIGS, CONFIGS)
def test_configs_have_one_identity_exactly_if_they_are_equal(first, second):
    assert (identity(first) == identity(second)) == (ErConfig(**first) == ErConfig(**second))


@quick
@given(CONFIGS)
def test_a_config_keeps_its_identity_however_it_is_written(values):
    spelled_out = parse_settings(as_flags(ErConfig(**values).model_dump(mode="json")))
    assert identity(values) == identity(dict(reversed(values.items()))) == identity(spelled_out)
