import pytest

from imagenav_gym.errors import ImageNavError
from zoo.recipes import load_recipe, parse_change, recipe_names

SIZES = ["nano", "t", "s", "b", "l"]


def test_every_size_has_a_recipe_and_an_adapted_twin():
    assert set(recipe_names()) >= {f"debit-{size}{twin}" for size in SIZES for twin in ("", "-adapted")}
    for size in SIZES:
        frozen, adapted = load_recipe(f"debit-{size}"), load_recipe(f"debit-{size}-adapted")
        assert (frozen.agent.size, frozen.agent.adapters) == (size, False)
        assert (adapted.agent.adapters, adapted.agent.reads, adapted.stages.rpev) == (
            True,
            "tokens",
            frozen.stages.rpev,
        )
        assert size == "nano" or adapted == frozen.but(agent=frozen.agent.but(adapters=True))


@pytest.mark.parametrize("size", SIZES[1:])
def test_the_published_sizes_keep_the_papers_settings(size):
    recipe = load_recipe(f"debit-{size}")
    ppo = recipe.stages.ppo
    assert (ppo.n_timesteps, ppo.n_envs, ppo.n_steps, ppo.n_minibatches, ppo.n_epochs) == (2e8, 16, 128, 1, 4)
    assert (ppo.learning_rate, ppo.clip_range, ppo.linear_decay, ppo.normalize_advantage) == (9e-5, 0.2, True, False)
    assert (ppo.gamma, ppo.gae_lambda, ppo.ent_coef, ppo.vf_coef, ppo.max_grad_norm) == (0.99, 0.95, 0.01, 0.25, 0.5)
    assert recipe.agent.hidden_size == 512
    assert list(recipe.stages.present()) == ["croco", "rpev", "ppo"]
    assert not recipe.stages.rpev.dense


@pytest.mark.parametrize("size", SIZES)
def test_instance_recipes_go_on_from_their_imagenav_agent(size):
    recipe, before = load_recipe(f"debit-{size}-adapted-instance"), load_recipe(f"debit-{size}-adapted")
    assert (recipe.agent, recipe.continues) == (before.agent, f"debit-{size}" + "-adapted" * (size == "nano"))
    assert (recipe.env, recipe.stages.croco, recipe.stages.rpev) == ("InstanceImageNav-Houses-v0", None, None)


def test_changes_are_laid_over_a_recipe():
    changes = dict(
        map(parse_change, ["stages.ppo.n_timesteps:1e8", "stages.dagger.teacher:oracle", "stages.rpev:null"])
    )
    stages = load_recipe("debit-b", changes).stages
    assert (list(stages.present()), stages.ppo.n_timesteps, stages.ppo.n_envs) == (["croco", "dagger", "ppo"], 1e8, 16)
    for text in ("stages.ppo", "env:[", ":1"):
        with pytest.raises(ImageNavError, match="key:value"):
            parse_change(text)


@pytest.mark.parametrize(("decay", "late"), [("linear", 0.25), ("cosine", 0.1464)])
def test_the_learning_rate_warms_up_and_falls_to_zero(decay, late):
    stage = load_recipe("debit-l").stages.croco.but(learning_rate=1, warmup=0.2, decay=decay)
    rates = [stage.rate(progress) for progress in (0.05, 0.2, 0.6, 0.8, 1)]
    assert rates == pytest.approx([0.25, 1, 0.5, late, 0], abs=1e-4)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("steps", ["2e8", "200_000_000", "2.0e+8", "200000000"])
def test_ordinary_files_are_read_right(tmp_path, steps, encoding):
    text = (
        "extends: debit-nano  # café\r\nenv_kwargs: {forward_step: 25e-2}\r\n"
        f"stages:\r\n  ppo:\r\n    n_timesteps: {steps}\r\n    learning_rate: 9e-5\r\n"
    )
    (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    recipe = load_recipe(str(tmp_path / "mine.yaml"))
    ppo = recipe.stages.ppo
    assert (ppo.n_timesteps, type(ppo.n_timesteps), ppo.learning_rate, ppo.n_steps) == (200_000_000, int, 9e-5, 64)
    assert recipe.env_kwargs == {"forward_step": 0.25}


def test_a_file_extends_its_neighbour(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: debit-t\nprecision: float32")
    (tmp_path / "mine.yaml").write_text("extends: base.yaml\nagent: {adapters: true}")
    recipe = load_recipe(str(tmp_path / "mine.yaml"))
    assert (recipe.agent.size, recipe.agent.adapters, recipe.precision) == ("t", True, "float32")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("extends: debit-t\nstages: {ppo: {learning_rte: 1}}", "learning_rte"),
        ("extends: debit-t\nstage: {}", "stage"),
        ("extends: debit-t\nstages: {ppo: {n_envs: 0}}", "n_envs"),
        ("extends: debit-t\nstages: {ppo: {n_steps: 2.5}}", "n_steps"),
        ("extends: debit-t\nstages: {ppo: {learning_rate: .nan}}", "learning_rate"),
        ("extends: debit-t\nenv: a\nenv: b", "env is given twice"),
        ("extends: mine.yaml", "extends itself"),
        ("agent: {size: t, hidden_size: 8}", "stages"),
        ("env: !!python/object/apply:os.getcwd []", "python/object"),
        ("agent: [", "line 1"),
        ("", "key: value"),
        ("extends: debit-t\nstages:\n  rpev:\n  #  n_pairs: 8", "rpev has no value.*line 3"),
        ("extends: debit-t\nstages:\n  ppo:\n    n_envs: 1\n    n_envs: 2", "n_envs is given twice.*line 5"),
        ("extends: debit-t\nstages: {ppo: {n_timesteps: '2,000'}}", "stages.ppo.n_timesteps"),
        ("extends: debit-t\ntime: 1:30", "`time`"),
        ("extends: debit-t\n1: 2", "no key '1'"),
        ("extends: debit-t\nstages: {1: 2}", "`stages`"),
        ("extends: debit-t\0", "not text"),
        pytest.param("a: " + "[" * 600, "recursion", id="deep"),
    ],
)
def test_a_bad_recipe_is_refused_in_one_line(tmp_path, text, cause):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(ImageNavError, match=cause) as error:
        load_recipe(str(tmp_path / "mine.yaml"))
    assert "mine.yaml" in str(error.value)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("extend: debit-t", "Did you mean `extends`"),
        ("Seed: 1", "Did you mean `seed`"),
        ("agent: {adapter: true}", "Did you mean `agent.adapters`"),
        ("stages: {rpve: null}", "Did you mean `stages.rpev`"),
        ("stages: {ppo: {learning_rte: 1}}", "Did you mean `stages.ppo.learning_rate`"),
        ("agent: {size: {binocular: {type: matcher, widht: 8}}}", "Did you mean `agent.size.binocular.width`"),
        ("ent_coef: 0.1", "Did you mean .*`stages.ppo.ent_coef`"),
        ("stages: {ppo: {xyz: 1}}", "Choose from: .*n_envs"),
        ("stages: {rpev: {optimizer: adam}}", "Choose from: adamw, muon"),
    ],
)
def test_a_misspelt_or_misplaced_key_gets_the_nearest_in_a_file_and_as_a_change(tmp_path, line, remedy):
    (tmp_path / "mine.yaml").write_text(f"extends: debit-t\n{line}")
    for arguments in (str(tmp_path / "mine.yaml"),), ("debit-t", dict([parse_change(line)])):
        with pytest.raises(ImageNavError, match=remedy):
            load_recipe(*arguments)


def test_a_file_may_use_dotted_keys_and_leading_zeros(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: debit-t\nstages.ppo.n_envs: 010\nstages: {ppo: {n_steps: 4}}")
    ppo = load_recipe(str(tmp_path / "mine.yaml")).stages.ppo
    assert (ppo.n_envs, ppo.n_steps, ppo.n_epochs) == (10, 4, 4)


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(ImageNavError, match="Did you mean debit-nano"):
        load_recipe("debit_nano")
