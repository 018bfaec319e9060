import numpy as np
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from clbench import Array, Sample, UserError, labelled_stream
from clbench.discovery.resolve import choose_scenario


def stream_of(train, scored):
    samples = [Sample("", label, "train", "only") for label in train] + [Sample("", s, "val") for s in scored]
    return labelled_stream(Array(np.zeros((len(samples), 1))), samples)


def test_metrics_match_scikit_learn():
    scenario = choose_scenario("digits").scenario
    stream = scenario.stream()
    truth = stream.labels[stream.held_out["test"]]
    rng = np.random.default_rng(0)
    guesses = [np.where(rng.random(len(truth)) < skill, truth, 3) for skill in (0.2, 0.5, 0.9)]
    metrics = {(m.task, m.name, m.label): m for m in scenario.score(stream, [{"class": g} for g in guesses])}
    balanced = [balanced_accuracy_score(truth, guess) for guess in guesses]
    assert [metrics[t, "mean_class_accuracy", None].value for t in (1, 2, 3)] == pytest.approx(balanced)
    assert metrics[3, "amca", None].value == pytest.approx(np.mean(balanced))
    assert metrics[2, "accuracy", None].value == pytest.approx(accuracy_score(truth, guesses[1]))
    assert metrics[1, "class_accuracy", "3"].value == 1
    assert metrics[1, "class_accuracy", "3"].support == (truth == 3).sum()


def test_an_unscored_class_is_left_out_and_an_untrained_one_counts():
    stream = stream_of("ab", "aaac")
    metrics = choose_scenario("digits").scenario.score(stream, [{"class": np.array([0, 0, 1, 0])}])
    assert {m.label: m.value for m in metrics if m.label} == {"a": pytest.approx(2 / 3), "c": 0}
    assert metrics[-1].value == pytest.approx(1 / 3)
    assert [note.rpartition(": ")[2] for note in stream.notes] == ["b.", "c."]


def test_classes_are_in_natural_order():
    assert stream_of(["10", "2", "007", "7"], ["2"]).classes == ["2", "007", "7", "10"]


@pytest.mark.parametrize(("train", "scored", "lacking"), [("a", "", "evaluation"), ("", "a", "training")])
def test_both_splits_are_needed(train, scored, lacking):
    with pytest.raises(UserError, match=f"no {lacking} samples"):
        stream_of(train, scored)
