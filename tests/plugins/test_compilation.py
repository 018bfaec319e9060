"""The compiled training step against the plain one."""

from functools import partial

import pytest
import torch

import clbench
from support.steps import assert_compiled_step_is_plain
from support.toys import SMALL_MAE


@pytest.mark.parametrize("method", ["mae-der", "cosmae"])
def test_the_traced_step_has_the_plain_losses_and_gradients(method, monkeypatch):
    """All of compilation but writing kernels, which takes minutes."""
    compile_ = partial(torch.compile, backend="aot_eager", fullgraph=True)
    monkeypatch.setattr(torch, "compile", lambda module, dynamic, options: compile_(module, dynamic=dynamic))
    assert_compiled_step_is_plain(method, "cpu", mixed_precision=False, tolerance=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("mixed_precision", "tolerance"), [(False, 1e-4), (True, 3e-2)])
def test_the_compiled_step_has_the_plain_losses_and_gradients(mixed_precision, tolerance):
    assert_compiled_step_is_plain("cosmae", "cpu", mixed_precision, tolerance)


class FailsBackwards(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        raise RuntimeError("no C++ compiler")


@pytest.mark.parametrize(
    "broken", [lambda module, **_: 1 / 0, lambda module, **_: lambda *x: FailsBackwards.apply(module(*x)[0])]
)
def test_a_machine_where_compilation_fails_gives_the_plain_result(broken, monkeypatch, capsys):
    monkeypatch.setattr(torch, "compile", broken)
    plain, failed = (
        clbench.run("noise", "cosmae", settings=SMALL_MAE | {"compile": wish}) for wish in (False, True)
    )
    assert capsys.readouterr().err.count("Going on without compilation") == 1
    assert failed.predictions == plain.predictions
