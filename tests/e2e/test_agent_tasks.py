"""The scorer of bench/agents.py."""

from pathlib import Path

import pytest


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[2] / "bench")
    from agent_tasks import scores, tasks

    return scores, tasks


def test_no_question_gives_its_answer_away(bench):
    _, tasks = bench
    assert [len(rows) for rows in tasks.QUESTIONS.values()] == [10] * 4
    for task in tasks.TASKS:
        assert not task.is_answered_by(task.question)
        assert task.is_answered_by(f"It is {' and '.join(task.answers)}.")


def test_a_number_counts_only_whole(bench):
    task = bench[1].Task("one-1", "one", "", ("17",))
    assert all(map(task.is_answered_by, ["17°C", "$17.00", "**17**, then"]))
    assert not any(map(task.is_answered_by, ["170", "2017", "17.5", "3.17", "17,500"]))


def test_the_table_counts_loops_and_leaks(bench, tmp_path):
    scores, _ = bench
    for outcome in (
        scores.Outcome("one-1", "17", calls=[["a"], ["a"]], texts=["<tool_response>17"]),
        scores.Outcome("one-2", calls=[["a"], ["b"], ["a"]]),
        scores.Outcome("one-3", calls=[["a"], ["a", "a", "cut off"]]),
        scores.Outcome("none-1", calls=[["a"], ["b"]]),
    ):
        outcome.append_to(tmp_path / "run")
    row = scores.table({"x": scores.read_outcomes(tmp_path / "run")}).splitlines()[-1]
    assert row == "| x | 1 of 4 | 0 | 1 | 0 | 0 | 2 | 1 |"
