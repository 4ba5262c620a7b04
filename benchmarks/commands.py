"""Evaluation, videos and the leaderboard, as commands: wall-clock time, with starting Python."""

import json
import tempfile
from pathlib import Path

from benchmarks.measure import Effort, table
from benchmarks.start import wall_seconds

EPISODES = 100
RESULTS = 200


def commands(effort: Effort) -> None:
    episodes, results = int(EPISODES * effort.scale), int(RESULTS * effort.scale)
    with tempfile.TemporaryDirectory() as name, table("Commands", "command", "work", "seconds") as row:
        folder = Path(name)
        limit = "--env-kwargs", f"max_steps:{int(200 * effort.scale)}"
        train = "debit-nano", "--only", "ppo", "-n", 16, "--set", "agent.reads:tokens", "--seed", 0, "-f", folder
        row("`zoo.train debit-nano --only ppo -n 16`", "one small update", wall_seconds("-m", "zoo.train", *train)[0])
        agents = {"oracle": "oracle", "oracle, again": "oracle", "nano": next(folder.glob("debit-nano_*"))}
        for label, agent in agents.items():
            output, options = folder / f"{label}.json", [*limit, "--deterministic"] * (label == "nano")
            seconds, _ = wall_seconds("-m", "zoo.evaluate", agent, "--episodes", episodes, "-o", output, *options)
            steps = sum(episode["steps"] for episode in json.loads(output.read_text())["episodes"])
            row(f"`zoo.evaluate`: {label}", f"{episodes} episodes, {steps:,} steps", seconds)
        for suffix in ".mp4", ".gif":
            film = "oracle", "--episodes", max(1, int(3 * effort.scale)), "-o", folder / f"film{suffix}"
            row("`zoo.enjoy oracle`", f"{film[2]} episodes as {suffix}", wall_seconds("-m", "zoo.enjoy", *film)[0])

        result, board = json.loads((folder / "oracle.json").read_text()), folder / "results"
        board.mkdir()
        for number in range(results):
            (board / f"{number}.json").write_text(json.dumps(result | dict.fromkeys(["name", "agent"], f"a{number}")))
        seconds, _ = wall_seconds("-m", "zoo.leaderboard", board, "-o", folder / "page")
        row("`zoo.leaderboard`", f"{results} results of {episodes} episodes", seconds)
