"""ncm, ranpac, fecam and randumb against their definitions, and against published figures."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.covariance import OAS
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from torchvision import transforms

import clbench
from clbench import Batch, Context, Task
from clbench.backbones.catalog import find_backbone
from clbench_plugins.analytic.fecam import Fecam
from clbench_plugins.analytic.randumb import Randumb
from clbench_plugins.analytic.ranpac import Ranpac

RNG = np.random.default_rng(0)
Y = RNG.choice(4, 500, p=[0.4, 0.3, 0.2, 0.1])
X = (RNG.normal(size=(4, 12))[Y] + RNG.normal(size=(500, 12)) * RNG.uniform(0.5, 3, (4, 12))[Y]).astype(
    np.float32
)
TRAIN, TEST = slice(300), slice(300, None)


def trained(method, **settings):
    context = Context(torch.device("cpu"), 0, (12,), 4)
    strategy, task = method(method.Config(**settings), context), Task(0, 300, 1, 300)
    strategy.observe(Batch(torch.from_numpy(X[TRAIN]), torch.from_numpy(Y[TRAIN]), task, 0))
    strategy.end_task(task)
    strategy.prepare_eval()
    return strategy, strategy.classify(torch.from_numpy(X[TEST])).numpy()


def test_fecam_is_the_mahalanobis_distance_under_each_classs_shrunk_correlations():
    unit, expected = X / np.linalg.norm(X, axis=1, keepdims=True), []
    for label in range(4):
        own = unit[TRAIN][Y[TRAIN] == label]
        shrunk = np.cov(own.T) + own.var(0, ddof=1).mean() * np.eye(12)
        scaled = (unit[TEST] - own.mean(0)) * np.sqrt(shrunk.diagonal())
        expected.append((scaled * np.linalg.solve(shrunk, scaled.T).T).sum(1))
    assert -trained(Fecam)[1] == pytest.approx(np.transpose(expected), rel=1e-4)


def test_randumb_is_scikit_learns_discriminant_with_oracle_shrinkage():
    strategy, scores = trained(Randumb, buffer=400)
    assert strategy.gamma == pytest.approx(1 / (12 * X[TRAIN].var()))
    features = strategy.expand(torch.from_numpy(X)).double().numpy()
    kernel = np.exp(-strategy.gamma * np.square(X[:50, None] - X[:50]).sum(2))
    assert np.abs(features[:50] @ features[:50].T - kernel).mean() < 0.05
    reference = LinearDiscriminantAnalysis("lsqr", covariance_estimator=OAS()).fit(features[TRAIN], Y[TRAIN])
    assert (scores.argmax(1) == reference.predict(features[TEST])).mean() >= 0.97


@pytest.mark.parametrize("width", [100, 600])
def test_ranpac_takes_the_ridge_with_the_least_error_on_a_fifth_of_the_task(width):
    strategy, scores = trained(Ranpac, buffer=width)
    h, targets = np.maximum(X @ strategy.buffer.numpy().T, 0).astype(float), np.eye(4)[Y]
    order = torch.randperm(300, generator=strategy.context.generator("split", 0)).numpy()

    def fit(rows, gamma):
        return np.linalg.solve(h[rows].T @ h[rows] + gamma * np.eye(width), h[rows].T @ targets[rows])

    held = order[240:]
    best = min(
        10.0 ** np.arange(-8, 9),
        key=lambda g: np.square(h[held] @ fit(order[:240], g) - targets[held]).mean(),
    )
    assert strategy.gamma == best
    assert scores == pytest.approx(h[TEST] @ fit(order, best), abs=1e-4)
    assert strategy.task == []


@pytest.mark.parametrize(("code", "resize"), [("pilot", 256), ("ranpac", 224)])
def test_the_fields_preprocessing_leaves_pixels_between_0_and_1(code, resize, tmp_path):
    (tmp_path / "w.pt").touch()
    backbone = find_backbone("vit_base_patch16_224.augreg_in21k=w.pt")
    preprocess = replace(backbone, preprocessing=backbone.preprocessing.as_in(code)).preprocess()
    image = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    theirs = transforms.Compose(
        [transforms.Resize(resize, 3), transforms.CenterCrop(224), transforms.ToTensor()]
    )
    ours = preprocess(torch.from_numpy(image).permute(2, 0, 1)[None])[0]
    assert (ours - theirs(Image.fromarray(image))).abs().max() <= 3 / 255
    with pytest.raises(clbench.UserError, match="no effect without a backbone"):
        clbench.run("digits", "ncm", settings={"preprocess": code})


@pytest.mark.parametrize(
    ("name", "published"), [("ncm", 83.4), pytest.param("ranpac", 89.0, marks=pytest.mark.slow)]
)
def test_cifar_100_in_ten_tasks_gives_the_figures_of_ranpacs_table(name, published, real_data):
    record = clbench.run(
        real_data / "cifar100" / "features.toml", name, scenario_settings={"tasks": 10, "class_order": 1993}
    )
    assert 100 * record.final["final_accuracy"] == pytest.approx(published, abs=0.4)


@pytest.mark.slow
def test_simplecils_first_two_tasks_from_images(real_data):
    record = clbench.run(real_data / "cifar100" / "first-ten.toml", "ncm", settings={"preprocess": "pilot"})
    assert [100 * m.value for m in record.metrics if m.name == "seen_accuracy"] == pytest.approx(
        [97.8, 95.0], abs=0.4
    )
