import csv
import functools
import gzip
import hashlib
import json
import shutil
import sys
from pathlib import Path

import msgspec
import pytest

from agents.checkpoints import StageRecord, read_checkpoint
from agents.evaluation.boards import make_boards, read_scored
from agents.evaluation.contestants import _recipe_digest, open_contestant
from agents.evaluation.evaluator import evaluate
from agents.evaluation.results import write_result
from agents.evaluation.statistics import summarise
from agents.evaluation.verification import verify
from imagenav_gym import ImageNavError
from tests.conftest import DATA
from tests.test_evaluate import FEW
from zoo.leaderboard.__main__ import main
from zoo.tables import print_table

replace = msgspec.structs.replace
AWKWARD = '=1+1;@a,"b" </script><img src=x onerror="document.title=1">|[c](d)\n\x1b[31m é'


@functools.cache
def played(agent, **options):
    return evaluate(agent, env_kwargs=FEW | options)


def solving(every, name, **changes):
    """The result of an agent that solves every `every`-th episode as the oracle does, and guesses in the others."""
    oracle, guesses = played("oracle"), played("random").episodes
    rows = [guesses[row.index] if row.index % every else row for row in oracle.episodes]
    return replace(oracle, name=name, privileged=False, episodes=rows, **summarise(rows, oracle.scoring) | changes)


def save(folder, *results):
    paths = [folder / f"{number}.json" for number in range(len(results))]
    for result, path in zip(results, paths, strict=True):
        write_result(result, path)
    return paths


def boards_of(folder, *results):
    return make_boards(map(read_scored, save(folder, *results)))


@pytest.fixture
def leaderboard(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["leaderboard", *map(str, arguments)])
        main()
        return capsys.readouterr().out

    return run


def test_only_equal_conditions_share_a_board(tmp_path):
    oracle = played("oracle")
    others = [
        played("random", sliding=True),
        played("random", max_steps=500),
        played("random", split="test"),
        evaluate("random", env_kwargs=FEW, episodes=20),
        replace(oracle, fingerprint=replace(oracle.fingerprint, scenes="other")),
        replace(oracle, fingerprint=None),
        replace(oracle, task="InstanceImageNav"),
    ]
    boards = boards_of(tmp_path, *others, played("random", sensors="depth"), oracle)
    assert [len(board.entries) for board in boards] == [2] + [1] * len(others)
    assert [entry.notes for entry in boards[0].entries] == [["privileged"], ["with depth"]]
    assert boards[1].title.endswith("debit protocol with sliding:True")


def test_privileged_and_not_held_out_results_have_no_rank(tmp_path):
    results = solving(7, "c"), solving(3, "a"), solving(3, "b"), solving(2, "seen", trained_on_split=True)
    [board] = boards_of(tmp_path, *results, played("oracle"))
    assert [entry.name for entry in board.entries] == ["oracle", "seen", "a", "b", "c"]
    assert board.ranks == [None, None, 1, 1, 3]
    assert board.entries[2].overall.intervals[1] == pytest.approx(results[1].intervals["spl"], abs=1e-6)


def test_the_seeds_of_one_recipe_are_combined(tmp_path):
    first, second = (solving(n, "net", recipe="r", checkpoint_sha256=str(n), training_seed=n) for n in (1, 3))
    longer = solving(7, "net", recipe="other", checkpoint_sha256="7")
    [board] = boards_of(tmp_path, first, first, replace(first, seed=5), second, longer)
    assert [(entry.name, entry.runs) for entry in board.entries] == [("net (0)", 2), ("net (4)", 1)]
    assert board.entries[0].overall.means[0] == pytest.approx((1 + 1 / 3) / 2)
    assert board.entries[0].overall.intervals[0] == pytest.approx((1 / 3, 1), abs=0.05)


def test_a_recipe_is_the_same_whatever_its_seed_and_machine():
    def digest(progress=1.0, micro_batch_size=8, learning_rate=1e-4, **recipe):
        stages = {"ppo": {"micro_batch_size": micro_batch_size, "learning_rate": learning_rate}}
        return _recipe_digest(
            replace(header, recipe=recipe | {"stages": stages}, stages={"ppo": StageRecord(progress)})
        )

    header = read_checkpoint(DATA / "checkpoint_v1" / "siamese.safetensors").header
    assert digest(seed=1) == digest(seed=2, micro_batch_size=4)
    assert len({digest(), digest(progress=0.5), digest(learning_rate=1e-3), digest(time=60), digest(time=600)}) == 5


def test_a_shipped_agent_goes_by_its_name_and_has_its_checkpoints_hash(tmp_path, monkeypatch):
    (tmp_path / "tiny").mkdir()
    file = shutil.copy(DATA / "checkpoint_v1" / "siamese.safetensors", tmp_path / "tiny" / "agent.safetensors")
    monkeypatch.setattr("agents.loading.PRETRAINED", tmp_path)
    agent = open_contestant("tiny")
    assert (agent.name, agent.sha256) == ("tiny", hashlib.sha256(file.read_bytes()).hexdigest())
    assert open_contestant("tiny", "cpu").options(agent.env_id)["backend"] == "cpu"
    monkeypatch.setattr("agents.layers.devices.choose_backend", lambda device: "cuda")
    assert open_contestant("tiny").options(agent.env_id)["backend"] == "cuda"


def test_the_example_agent_reaches_the_leaderboard(tmp_path, leaderboard):
    for name, agent in ("own", "examples.own_agent:Wanderer"), ("oracle", "oracle"):
        evaluate(agent, env_kwargs=FEW | {"max_steps": 60}, episodes=6, output=tmp_path / f"{name}.json")
    assert set("".join(row.actions for row in verify(tmp_path / "own.json").episodes)) >= set("123")
    printed = leaderboard(tmp_path, "-o", tmp_path, "--compare", "oracle", tmp_path / "own.json")
    assert "wanderer [with gps]" in printed
    assert "oracle minus wanderer" in printed
    assert (tmp_path / "index.html").read_text().count("data:image/png") == 12


def test_names_stay_text(tmp_path, leaderboard):
    printed = leaderboard(*save(tmp_path, solving(3, AWKWARD)), "-o", tmp_path / "out", "--no-paths")
    assert "\x1b" not in printed
    [row] = csv.DictReader((tmp_path / "out/leaderboard.csv").read_text().splitlines())
    assert row["agent"].startswith("""'=1+1;'@a,"b" </script>""")
    assert float(row["success_low"]) <= float(row["success"]) == pytest.approx(1 / 3, abs=1e-6)
    markdown = (tmp_path / "out/leaderboard.md").read_text()
    assert r'"b" &lt;/script&gt;&lt;img src=x onerror="document.title=1"&gt;\|[c]\(d)' in markdown
    assert markdown.index("1+1") < markdown.index("Not reproduced here") < markdown.index("DEBiT-L")


def test_a_board_is_made_without_its_scenes(tmp_path, leaderboard, monkeypatch):
    (tmp_path / "new.json.gz").write_bytes(gzip.compress((DATA / "result_v2.json").read_bytes()))
    monkeypatch.chdir(tmp_path)
    assert "cannot be verified" in leaderboard(DATA / "result_v1.json", tmp_path, "-o", "out")
    assert Path("out/index.html").read_text().count("Some paths are left out") == 2


def test_a_narrow_terminal_gets_the_other_columns_below(monkeypatch, capsys):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "14")
    print_table(["", "a", "b", "c"], [["name", "1.0", "2.0", "3.0"]])
    assert capsys.readouterr().out == "        a    b\nname  1.0  2.0\n\n        c\nname  3.0\n"


def test_mistakes_are_named(tmp_path, leaderboard):
    good, other, edited = save(tmp_path, played("oracle"), played("random", sliding=True), played("random"))
    data = json.loads(edited.read_text())
    edited.write_text(json.dumps(data | {"metrics": data["metrics"] | {"spl": 0.5}}))
    (tmp_path / "empty").mkdir()
    for arguments, cause in [
        ([good, edited], "2.json was edited"),
        ([tmp_path / "absent.json"], "absent.json"),
        ([tmp_path / "empty"], "no results in"),
        ([good, other, "--compare", "oracle", "random"], "share no board"),
        ([good, "--compare", "oracle", "orakel"], "Choose from: oracle"),
        ([good, "-o", good], "Cannot write"),
    ]:
        with pytest.raises(ImageNavError, match=cause):
            leaderboard(*arguments)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_in_a_browser(tmp_path, leaderboard):
    api = pytest.importorskip("playwright.sync_api")
    results = solving(2, "half", training_steps=9), solving(3, AWKWARD, training_steps=10), played("random")
    leaderboard(*save(tmp_path, *results), "-o", tmp_path)
    with api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto((tmp_path / "index.html").as_uri())

        names = page.locator(".ranking .name")
        assert names.all_text_contents() == ["half", AWKWARD, "random"]
        assert (page.title(), page.locator("img[src=x]").count()) == ("Leaderboard", 0)
        for heading, order in [
            ("SPL", ["random", AWKWARD, "half"]),
            ("Training", [AWKWARD, "half", "random"]),
            ("Training", ["half", AWKWARD, "random"]),
            ("Agent", [AWKWARD, "half", "random"]),
        ]:
            page.locator(f".ranking button:text-is('{heading}')").click()
            assert names.all_text_contents() == order

        page.get_by_label("Second agent").select_option(index=2)
        difference = page.locator(".comparison tr").first.inner_text()
        assert f"+{100 * 11 / 21:.1f} [" in difference
        assert "better (ahead in 11 episodes, behind in 0)" in difference

        assert page.locator(".pictures:visible .good").count() == 3
        page.get_by_label("Agent whose paths are shown").select_option(index=2)
        assert (page.locator(".pictures:visible .good").count(), page.locator("img:visible").count()) == (0, 6)
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        assert page.locator("svg polyline").count() == 6

        page.set_viewport_size({"width": 380, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        assert (requests, errors) == ([page.url], [])
