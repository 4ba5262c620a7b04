"""The shipped agents still work, and the results that the manual shows are true."""

from pathlib import Path

import pytest

from agents.evaluation.evaluator import evaluate
from agents.evaluation.verification import verify
from agents.loading import PRETRAINED, shipped_names

RESULTS = Path(__file__).parents[1] / "docs" / "results"


def test_each_comes_with_its_recipe_and_curve_and_all_fit_in_40_mb():
    assert shipped_names() == ["covisnet-formation", "covisnet-nano", "debit-nano", "debit-nano-instance"]
    assert all(
        (PRETRAINED / name / file).is_file() for name in shipped_names() for file in ("config.yaml", "progress.csv")
    )
    assert sum(path.stat().st_size for path in PRETRAINED.glob("*/*")) < 40e6


@pytest.mark.parametrize("name", ["debit-nano", "debit-nano-map"])
def test_it_finds_goals_in_a_house_that_it_has_never_seen(name):
    """Most episodes need more than these 150 steps, and a random agent succeeds in none."""
    result = evaluate(name, env_kwargs={"scenes": [1_000_003], "max_steps": 150}, episodes=12)
    assert sum(row.success for row in result.episodes) >= 3


def test_it_finds_objects_in_a_house_that_it_has_never_seen():
    result = evaluate("debit-nano-instance", env_kwargs={"scenes": [1_000_003], "max_steps": 150}, episodes=24)
    assert sum(row.success for row in result.episodes) >= 2


@pytest.mark.parametrize("path", sorted(RESULTS.rglob("*.json*")), ids=lambda path: path.name)
def test_the_committed_results_are_confirmed(path):
    assert verify(path).env["split"] == "test"
