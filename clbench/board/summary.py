"""Boards as plain tables: for papers, and for the README of the submitted results."""

from collections.abc import Sequence

from clbench.base.formatting import markdown, markdown_text, score, title
from clbench.base.progress import duration
from clbench.board.model import Board, Row
from clbench.board.statistics import Estimate

SEEDS_ONLY = "seeds only"


def shown(estimate: Estimate | None, fraction: bool) -> str:
    if estimate is None:
        return ""
    numbers = (value for value in (estimate.mean, estimate.margin) if value is not None)
    partial = estimate.margin is not None and estimate.sample_variance is None
    return " ± ".join(score(value, fraction) for value in numbers) + (f" ({SEEDS_ONLY})" if partial else "")


def described(row: Row) -> str:
    remarks = [*row.labels, *([f"from {row.selected_from}"] if row.selected_from else [])]
    return row.title + (f" ({' '.join(remarks)})" if remarks else "")


def table(board: Board) -> tuple[list[str], list[list[object]]]:
    fraction = board.headline in board.metrics and board.metrics[board.headline].fraction
    header = ["Rank", "Strategy", title(board.headline), "Seeds", "Backbone", "Stored samples", "State (MB)"]
    rows: list[list[object]] = []
    for row in board.rows:
        run, (hardware, (training, _)) = row.first, next(iter(row.seconds.items()))
        rows.append(
            [
                row.standing,
                described(row),
                shown(row.final(board.headline), fraction),
                len(row.runs),
                run.features,
                "all" if run.strategy.exemplars is None else run.strategy.exemplars,
                f"{run.resources.state_bytes / 1e6:.2f}",
                f"{duration(training)} on {hardware}",
            ]
        )
    return [*header, "Training time"], rows


def caption(board: Board) -> str:
    scenario = board.scenario
    given = " ".join(board.settings)
    return f"{scenario.name}, version {scenario.version}, {given}, data {scenario.fingerprint[:8]}"


def board_titles(boards: Sequence[Board]) -> list[str]:
    """A scenario's name, and whatever tells this board from the others of that name."""
    titles = []
    for board in boards:
        facts = [
            [*other.settings, f"version={other.scenario.version}", f"data={other.scenario.fingerprint[:8]}"]
            for other in (board, *boards)
            if other.scenario.name == board.scenario.name
        ]
        differing = [text for text in facts[0] if not all(text in other for other in facts)]
        if len({tuple(other[:-2]) for other in facts}) == len(facts) - 1:  # the settings are enough
            differing = [text for text in differing if text in board.settings]
        titles.append(" ".join([board.scenario.name, *differing]))
    return titles


def readme(boards: Sequence[Board]) -> str:
    parts = [
        "# Submitted results",
        "`clbench submit` writes this page; do not edit it. `clbench leaderboard` renders the same results "
        "with plots and each row's command. [How to submit](../docs/leaderboard.md#submitting).",
        "A score is the mean over the seeds in per cent, with a 95% interval that covers the seeds and the "
        "evaluation sample. A range of ranks means that a paired comparison cannot tell the row from its "
        "neighbours. Trivial baselines and upper bounds are not ranked.",
    ]
    for board, heading in zip(boards, board_titles(boards), strict=True):
        parts += [
            f"## {markdown_text(heading)}",
            markdown_text(caption(board)),
            *map(markdown_text, board.scenario.notes),
            markdown(*table(board)),
        ]
    return "\n\n".join(parts) + "\n"
