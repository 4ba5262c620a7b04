"""The RecurrentPPO subclass: against a plain computation, on a task that needs memory, and on each known trap."""

import copy

import numpy as np
import pytest
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.utils import LinearSchedule

from agents import CachedRecurrentPPO, DEBiTExtractor, GRUPolicy
from imagenav_gym.errors import ImageNavError
from tests.toys import TINY_MATCHER, TINY_VIT, CueCore, CueExtractor, NoiseCore, tensors, vec_env

ENVS, STEPS = 3, 8
BOTH = pytest.mark.parametrize("adapters", [False, True], ids=["frozen", "adapted"])


def make(adapters=False, size=TINY_VIT, precision="float32", core=None, **options):
    policy = {
        "features_extractor_class": DEBiTExtractor,
        "features_extractor_kwargs": {"size": size, "adapters": adapters, "freeze": True},
        "hidden_size": 12,
        "precision": precision,
    }
    defaults = {"n_steps": STEPS, "n_epochs": 2, "batch_size": None, "normalize_advantage": False, "ent_coef": 0.01}
    envs = vec_env(core or NoiseCore(ENVS))
    return CachedRecurrentPPO("GRUPolicy", envs, policy_kwargs=policy, seed=1, device="cpu", **defaults | options)


def weights(model):
    return copy.deepcopy(model.policy.parts().state_dict())


@torch.no_grad()
def perturb(model):
    for parameter in model.policy.parameters():
        if parameter.requires_grad:
            parameter += 0.1 * torch.randn_like(parameter)


class Recorder(BaseCallback):
    """Keeps the raw steps of a rollout."""

    def _on_rollout_start(self):
        self.steps, self.memory = [], self.model._last_lstm_states.pi[0][0].clone()

    def _on_step(self):
        step = {key: self.locals[key] for key in ("actions", "rewards", "dones", "infos", "new_obs")}
        self.steps.append(
            copy.deepcopy(step | {"obs": self.model._last_obs, "starts": self.model._last_episode_starts})
        )
        return True


def collect(model):
    """One more rollout, with no update after it."""
    _, recorder = model._setup_learn(1, Recorder(), reset_num_timesteps=False)
    model.collect_rollouts(model.env, recorder, model.rollout_buffer, model.n_steps)
    return recorder


def plain_step(policy, observations, memory):
    return policy.gru(policy.features_extractor(tensors(observations))[None], memory[None])[0][0]


def plain_pass(policy, rollout):
    """The GRU's states (time, environment, hidden), one step at a time from raw observations."""
    memory, states = rollout.memory, []
    for step in rollout.steps:
        memory = plain_step(policy, step["obs"], memory * ~torch.as_tensor(step["starts"])[:, None])
        states.append(memory)
    return torch.stack(states)


def plain_distribution(policy, states, rollout):
    distribution = torch.distributions.Categorical(logits=policy.action_net(states))
    actions = torch.tensor(np.array([step["actions"] for step in rollout.steps]))
    return distribution.log_prob(actions), distribution.entropy(), policy.value_net(states)[..., 0]


@torch.no_grad()
def plain_targets(policy, rollout, gamma=0.99, gae_lambda=0.95):
    states = plain_pass(policy, rollout)
    log_probs, _, values = plain_distribution(policy, states, rollout)
    advantages, advantage = torch.zeros_like(values), 0
    for time, step in reversed(list(enumerate(rollout.steps))):
        next_values = policy.value_net(plain_step(policy, step["new_obs"], states[time]))[:, 0]
        for env in np.flatnonzero(step["dones"]):
            last = {key: np.array([value]) for key, value in step["infos"][env]["terminal_observation"].items()}
            value = policy.value_net(plain_step(policy, last, states[time, env, None])).item()
            next_values[env] = value if step["infos"][env]["TimeLimit.truncated"] else 0
        error = torch.tensor(step["rewards"]) + gamma * next_values - values[time]
        advantages[time] = advantage = error + gamma * gae_lambda * ~torch.tensor(step["dones"]) * advantage
    return log_probs, advantages, advantages + values


class MovingGoalCore(NoiseCore):
    """The other view changes on every step, as a peer's camera does."""

    def step(self, actions):
        self.now["imagegoal"] = self.now["rgb"].copy()
        return super().step(actions)


@BOTH
@pytest.mark.parametrize(
    ("size", "core"), [(TINY_VIT, NoiseCore), (TINY_MATCHER, NoiseCore), (TINY_VIT, MovingGoalCore)]
)
def test_loss_and_gradients_equal_a_plain_uncached_computation(adapters, size, core):
    model = make(adapters, size, core=core(ENVS), learning_rate=0.02, n_steps=11)
    policy = model.policy
    perturb(model)
    model.learn(1)  # So that the rollout under test starts within episodes, and after a change of weights.
    rollout = collect(model)
    ends = [info["TimeLimit.truncated"] for step in rollout.steps for info in step["infos"] if "episode" in info]
    assert set(ends) == {False, True}
    assert not rollout.steps[0]["starts"].all()

    old_log_probs, advantages, returns = plain_targets(policy, rollout)
    perturb(model)
    log_probs, entropy, values = plain_distribution(policy, plain_pass(policy, rollout), rollout)
    ratio = (log_probs - old_log_probs).exp()
    assert 0 < ((ratio - 1).abs() > 0.2).float().mean() < 1
    surrogate = torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)
    loss = (-surrogate + 0.5 * (returns - values) ** 2 - 0.01 * entropy).mean()
    trained = [parameter for parameter in policy.parameters() if parameter.requires_grad]
    expected = torch.autograd.grad(loss, trained)

    # All at once, in groups of sequences, and in pieces of a sequence.
    for model.micro_batch_size in (100, 7, 2):
        assert model.accumulate_gradients(np.arange(ENVS))["loss"] == pytest.approx(loss.item(), rel=1e-4)
        torch.testing.assert_close([parameter.grad for parameter in trained], list(expected), atol=2e-5, rtol=1e-3)


def test_it_solves_a_task_that_needs_memory():
    policy = {"features_extractor_class": CueExtractor, "hidden_size": 16}
    # Rollouts of six steps cut episodes of four, so memory must also survive from one to the next.
    model = CachedRecurrentPPO("GRUPolicy", vec_env(CueCore(16)), 0.01, 6, None, 4, policy_kwargs=policy, seed=0)
    assert evaluate_policy(model, model.env, 160, deterministic=False)[0] < 0.7
    assert evaluate_policy(model.learn(5000), model.env, 160, deterministic=False)[0] > 0.95


@BOTH
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("size", [TINY_VIT, TINY_MATCHER], ids=["vit", "matcher"])
def test_training_changes_adapters_and_no_frozen_weight(adapters, precision, size):
    model = make(adapters, size, precision, learning_rate=0.01, micro_batch_size=3)
    before = weights(model)
    model.learn(1)
    assert any(".adapter." in name for name in before) == adapters
    for name, parameter in model.policy.parts().named_parameters():
        frozen = name.startswith("extractor.binocular.") and ".adapter." not in name
        assert torch.equal(parameter, before[name]) == frozen, name


def test_the_critic_trains_the_gru_and_the_extractor():
    model = make(adapters=True)
    collect(model)
    (batch,) = model.rollout_buffer.micro_batches(np.arange(ENVS), 100)
    model.loss_terms(batch, model.states(batch))["value_loss"].sum().backward()
    extractor = model.policy.features_extractor
    for layer in (model.policy.gru, extractor.monocular.stem, extractor.binocular.encoder[0].mlp.adapter.up):
        assert next(layer.parameters()).grad.abs().sum() > 0


@pytest.mark.parametrize(("n_envs", "n_steps", "batch_size"), [(3, 3, 4), (3, 1, 2), (1, 2, 1)])
def test_a_minibatch_of_one_sample_is_harmless(n_envs, n_steps, batch_size):
    model = make(core=NoiseCore(n_envs), n_steps=n_steps, batch_size=batch_size, normalize_advantage=True).learn(1)
    assert model.optimiser_steps >= 2
    assert all(tensor.isfinite().all() for tensor in weights(model).values())


@BOTH
def test_no_image_is_encoded_more_often_than_it_must_be(adapters):
    model = make(adapters, core=NoiseCore(ENVS, max_steps=100), n_epochs=3)
    extractor, counts = model.policy.features_extractor, {"binocular": [], "monocular": [], "gru": []}
    for name, module in zip(counts, (extractor.binocular.encoder, extractor.monocular, model.policy.gru), strict=True):
        module.register_forward_pre_hook(lambda _, inputs, name=name: counts[name].append(len(inputs[0].data)))
    rollout = collect(model)
    ended = np.array([step["dones"] for step in rollout.steps])
    assert ended[:-1].any()
    assert sum(counts["binocular"]) == ENVS * (STEPS + 1) + ENVS + ended.sum()

    for calls in counts.values():
        calls.clear()
    model.train()
    sequences = ENVS + ended[:-1].sum()
    assert sum(counts["binocular"]) == (3 * (ENVS * STEPS + sequences) if adapters else 0)
    assert counts["monocular"] == counts["gru"] == [ENVS * STEPS] * 3, "no padding, and one call of the GRU an epoch"
    assert len(model.rollout_buffer.goal_images) == (sequences if adapters else 0)


@pytest.mark.parametrize("limit", [1, 3, 7])
def test_micro_batches_bound_the_images_held(limit):
    model, sizes = make(adapters=True, micro_batch_size=limit), []
    collect(model)
    encoder = model.policy.features_extractor.binocular.encoder
    encoder.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    model.train()
    assert max(sizes) <= limit


def test_input_statistics_take_each_step_once_and_after_the_update():
    model = make(n_epochs=3, learning_rate=0.0, micro_batch_size=5).learn(2 * ENVS * STEPS)
    normalisation = model.policy.features_extractor.monocular.normalisation
    assert normalisation.count == 2 * ENVS * STEPS
    torch.testing.assert_close(normalisation.mean.flatten(), torch.full((3,), 0.5), atol=0.01, rtol=0)
    assert model.logger.name_to_value["train/approx_kl"] == pytest.approx(0, abs=1e-7)


def test_a_linear_decay_leaves_the_last_update_a_step():
    model = make(learning_rate=LinearSchedule(0.01, 0, 1)).learn(2 * ENVS * STEPS)
    assert model.policy.optimizer.param_groups[0]["lr"] == pytest.approx(0.005)


def test_a_loss_that_is_not_finite_changes_no_weight():
    model = make()
    collect(model)
    before = weights(model)
    model.rollout_buffer.returns[0, 0] = np.nan
    with pytest.raises(ImageNavError, match="not finite"):
        model.train()
    torch.testing.assert_close(weights(model), before, atol=0, rtol=0)


def test_target_kl_ends_an_update_early_and_values_can_be_clipped():
    assert make(n_epochs=5, learning_rate=0.05, target_kl=1e-6, clip_range_vf=0.1).learn(1).optimiser_steps == 1


def test_it_saves_and_loads_like_any_algorithm(tmp_path):
    model = make(adapters=True).learn(1)
    model.save(tmp_path / "model")
    loaded = CachedRecurrentPPO.load(tmp_path / "model", vec_env(NoiseCore(ENVS)))
    torch.testing.assert_close(weights(loaded), weights(model), atol=0, rtol=0)
    assert loaded.learn(1).optimiser_steps == 4
    model.policy.save(tmp_path / "policy")
    assert GRUPolicy.load(tmp_path / "policy").gru.hidden_size == 12


def test_mismatched_parts_are_explained():
    with pytest.raises(ImageNavError, match="features_extractor_class"):
        CachedRecurrentPPO("GRUPolicy", vec_env(CueCore(1)))
    policy = {"features_extractor_class": CueExtractor, "hidden_size": 4}
    with pytest.raises(ImageNavError, match="CachedRecurrentPPO"):
        RecurrentPPO(GRUPolicy, vec_env(CueCore(2)), n_steps=2, policy_kwargs=policy, seed=0).learn(1)
