"""Which published figures stand beside a board."""

from dataclasses import replace

import pytest

from clbench.board.published import figures
from clbench.discovery import registry
from clbench.discovery.resolve import choose_scenario
from support.records import boards, clone


@pytest.mark.parametrize(
    ("scenario", "settings", "expected"),
    [
        ("split-cifar100", {"class_order": 1993}, ["ranpac-cifar100"]),
        ("split-cifar100", {"class_order": 1993, "tasks": 20}, ["simplecil-cifar100"]),
        ("split-cifar100", {"class_order": 1993, "tasks": 6, "base": 50}, []),
        ("split-cifar100", {"class_order": 1993, "base": 55}, []),
        ("split-mnist", {}, ["split-mnist", "replay-mnist"]),
        ("split-mnist", {"tasks": 2}, []),
        ("split-mnist", {"protocol": "si-blurry"}, []),
        ("split-cifar10", {}, ["online-cifar10"]),
        ("split-cifar10", {"class_order": "seed"}, []),
    ],
)
def test_a_figure_stands_only_beside_a_board_of_its_own_protocol(base, scenario, settings, expected):
    config = choose_scenario(scenario, settings=settings).scenario.config.model_dump(mode="json")
    (board,) = boards([clone(base, "ncm", 0, 0.5, {"plugin": scenario, "config": config})])
    assert [entry["name"] for entry in figures(board)] == expected


@pytest.mark.parametrize(("config", "shown"), [({}, 1), ({"tasks": None}, 1), ({"tasks": 2}, 0)])
def test_an_entry_without_tasks_stands_beside_no_board_that_was_cut(base, config, shown, monkeypatch):
    entries = registry.installed().reproductions
    entry = replace(entries["split-mnist"], name="own", sweep={"scenario": "digits"})
    monkeypatch.setitem(entries, "own", entry)
    (board,) = boards([clone(base, "er", 0, 0.5, {"config": config})])
    assert len(figures(board)) == shown
