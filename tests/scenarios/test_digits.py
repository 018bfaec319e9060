import numpy as np
from sklearn.datasets import load_digits

from clbench.discovery.resolve import choose_scenario


def test_the_stream_is_real_imbalanced_and_apart_from_the_test_split():
    stream, digits = choose_scenario("digits").scenario.stream(), load_digits()
    source = [int(name) for name in stream.ids]
    assert len(set(source)) == len(source)
    assert np.array_equal(stream.labels, digits.target[source])
    assert np.array_equal((stream.inputs.load()[..., 0] / 255 * 16).round(), digits.images[source])
    counts = np.bincount(stream.labels[np.concatenate(list(stream.tasks.values()))])
    assert counts.tolist() == [115, 100, 60, 60, 40, 30, 20, 14, 9, 6]
    assert len(stream.held_out["test"]) == 602
