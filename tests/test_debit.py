"""The networks: against the official code's outputs, the published sizes, and unmodified Stable-Baselines3."""

import math

import msgspec
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from scipy.spatial.transform import Rotation
from stable_baselines3 import PPO
from stable_baselines3.common.preprocessing import preprocess_obs

from agents import DEBiTExtractor
from agents.checkpoints import Network
from agents.debit.matcher import BinocularMatcher
from agents.debit.planar import solve_pose, token_rays
from agents.debit.sizes import SIZES
from agents.layers.devices import choose_device, choose_precision
from agents.layers.linear import Linear
from agents.layers.resnet import ResNetShape, RunningNormalisation
from agents.layers.transformer import sincos_positions
from imagenav_gym.errors import ImageNavError
from tests.conftest import DATA
from tests.toys import (
    TINY_MATCHER,
    TINY_VIT,
    NoiseCore,
    noise_observations,
    observation_space,
    tensors,
    vec_env,
)

OFFICIAL = DATA / "debit_tiny"
TINY = pytest.mark.parametrize("size", [TINY_VIT, TINY_MATCHER], ids=["vit", "matcher"])


def released(size):
    """The released agents show their monocular encoder the whole 224² frame."""
    return Network(msgspec.structs.replace(SIZES[size], monocular=ResNetShape(resolution=224)), False, 512, 4)


def millions(*modules):
    return sum(parameter.numel() for module in modules for parameter in module.parameters()) / 1e6


@pytest.mark.parametrize(("name", "width"), [("enc", 384), ("dec", 256)])
def test_positions_are_the_official_ones(name, width):
    recorded = np.load(OFFICIAL / "buffers.npz")[f"actor_critic.net.binocular_encoder.{name}_pos_embed"]
    np.testing.assert_allclose(sincos_positions(7, width), recorded, atol=1e-6)


@pytest.mark.parametrize(
    ("size", "binocular", "whole"), [("t", 16.7, None), ("s", 23.8, None), ("b", 55.5, 66), ("l", 119.7, 130)]
)
def test_parameter_counts_are_the_published_ones(size, binocular, whole):
    policy = released(size).without_weights()
    extractor = policy.features_extractor
    assert round(millions(extractor.binocular, extractor.projection), 1) == binocular
    assert whole is None or round(millions(policy)) == whole
    assert extractor.features_dim == 512 + 3136 + 32


def test_nano_is_small():
    extractor = DEBiTExtractor(observation_space(), "nano")
    assert 1.5 < millions(extractor.binocular) < 2
    assert millions(extractor.monocular) < 0.5


@TINY
def test_fresh_adapters_change_no_output(size):
    plain = DEBiTExtractor(observation_space(), size)
    adapted = DEBiTExtractor(observation_space(), size, adapters=True, weights=plain.binocular.state_dict())
    missing = adapted.load_state_dict(plain.state_dict(), strict=False).missing_keys
    assert missing
    assert all(".adapter." in key for key in missing)
    observations = tensors(noise_observations(3))
    torch.testing.assert_close(adapted(observations), plain(observations), atol=1e-5, rtol=0)


@TINY
def test_features_depend_on_the_goal_and_not_on_other_rows(size):
    extractor, observations = DEBiTExtractor(observation_space(), size), tensors(noise_observations(3))
    features = extractor(observations)
    torch.testing.assert_close(extractor({key: value[1:2] for key, value in observations.items()}), features[1:2])
    assert (extractor(observations | {"imagegoal": observations["rgb"]}) - features).abs().max() > 1e-3


@pytest.mark.parametrize(("height", "width"), [(112, 112), (48, 64), (160, 120)])
def test_every_form_and_resolution_of_an_observation_gives_the_same_features(height, width):
    raw = tensors(noise_observations(2, height=height, width=width))
    extractor = DEBiTExtractor(observation_space(height, width), TINY_VIT)
    transposed = {key: value.permute(0, 3, 1, 2) if value.ndim == 4 else value for key, value in raw.items()}
    acting = preprocess_obs(transposed, observation_space(height, width))
    training = acting | {"prev_action": acting["prev_action"][:, None]}
    for observations in (transposed, acting, training):
        torch.testing.assert_close(extractor(observations), extractor(raw))


@pytest.mark.parametrize(("algorithm", "policy"), [(PPO, "MultiInputPolicy"), (RecurrentPPO, "MultiInputLstmPolicy")])
def test_stock_algorithms_train_it_and_keep_its_pretrained_weights(algorithm, policy, tmp_path):
    pretrained = DEBiTExtractor(observation_space(), TINY_MATCHER, adapters=True, freeze=True).state_dict()

    class Pretrained(DEBiTExtractor):
        def __init__(self, space):
            super().__init__(space, TINY_MATCHER, adapters=True, freeze=True)
            self.load_state_dict(pretrained)

    options = {"features_extractor_class": Pretrained}
    model = algorithm(policy, vec_env(NoiseCore(2)), n_steps=4, batch_size=8, n_epochs=2, policy_kwargs=options)
    extractor = model.policy.features_extractor
    assert model.policy.ortho_init
    torch.testing.assert_close(extractor.state_dict(), pretrained, atol=0, rtol=0)
    model.learn(8)
    for name, parameter in extractor.named_parameters():
        assert torch.equal(parameter, pretrained[name]) != parameter.requires_grad, name


def test_no_default_freezes_a_random_encoder_silently():
    def trained(**options):
        extractor = DEBiTExtractor(observation_space(), TINY_VIT, **options)
        return extractor.binocular.patch_embedding.weight.requires_grad

    assert trained()
    assert not trained(weights=DEBiTExtractor(observation_space(), TINY_VIT).binocular.state_dict())
    with pytest.warns(UserWarning, match="frozen with random weights"):
        assert not trained(adapters=True)


def test_other_functions_are_still_applied():
    visited = []
    extractor = DEBiTExtractor(observation_space(), TINY_VIT).apply(visited.append)
    assert len(visited) == len(list(extractor.modules()))


def test_running_statistics_are_those_of_all_images_however_they_are_split():
    images, normalisation = torch.rand(10, 3, 4, 4) * torch.arange(10.0).view(-1, 1, 1, 1), RunningNormalisation()
    for part in images.split([1, 6, 3]):
        normalisation.update(part)
    variance, mean = torch.var_mean(images, (0, 2, 3), correction=0, keepdim=True)
    torch.testing.assert_close((normalisation.mean, normalisation.variance), (mean, variance))


@pytest.mark.parametrize("shape", [(1, 6), (5, 6), (2, 7, 6)])
def test_linear_equals_torch(shape):
    layer, inputs, gradient = Linear(6, 4), torch.randn(shape, requires_grad=True), torch.randn(*shape[:-1], 4)
    ours, theirs = layer(inputs), torch.nn.functional.linear(inputs, layer.weight, layer.bias)
    torch.testing.assert_close(ours, theirs)
    leaves = [inputs, layer.weight, layer.bias]
    torch.testing.assert_close(*(torch.autograd.grad(outputs, leaves, gradient) for outputs in (ours, theirs)))


def test_linear_notices_new_frozen_weights_in_bfloat16():
    layer, other, inputs = Linear(6, 4).requires_grad_(False), Linear(6, 4), torch.randn(3, 6)
    with torch.autocast("cpu", torch.bfloat16):
        layer(inputs)
        layer.load_state_dict(other.state_dict())
        assert torch.equal(layer(inputs), other.requires_grad_(False)(inputs))


def test_the_closed_form_recovers_a_pose_and_ignores_unweighted_points():
    yaw, position = 2.0, np.array([1.0, 0, -2.0])
    turn = Rotation.from_euler("y", yaw)
    points, normals = np.random.default_rng(0).normal(size=(2, 9, 3))
    arrays = [turn.apply(points) + position, turn.apply(normals), points, normals]
    arrays[2][0] = arrays[3][0] = 50
    weights = torch.ones(1, 9, 2).index_fill(1, torch.tensor(0), 0)
    pose = solve_pose(*(torch.tensor(array[None, :, ::2]).float() for array in arrays), weights)
    torch.testing.assert_close(pose[0], torch.tensor([1, -2, math.cos(yaw), math.sin(yaw)]))


def test_the_first_token_looks_up_left_and_ahead():
    torch.testing.assert_close(token_rays(90)[:2], torch.tensor([[-6 / 7, 6 / 7, -1], [-4 / 7, 6 / 7, -1]]))


@pytest.mark.parametrize("bfloat16", [False, True])
def test_every_weight_of_the_matcher_gets_a_finite_gradient_even_from_blank_images(bfloat16):
    matcher = BinocularMatcher(TINY_MATCHER.binocular)
    images = torch.randint(256, (2, 3, 112, 112), dtype=torch.uint8).index_fill(0, torch.tensor(0), 0)
    with torch.autocast("cpu", torch.bfloat16, bfloat16):
        encoded = matcher.encode(images)
        first, _ = matcher.estimate(matcher.view(encoded), matcher.view(encoded))
        outputs = [matcher.decode(encoded, encoded), first.pose]
    sum((output * torch.randn_like(output)).sum() for output in outputs).backward()
    for name, parameter in matcher.named_parameters():
        assert parameter.grad.isfinite().all(), name


def test_mistakes_are_explained():
    with pytest.raises(ImageNavError, match="nano, t, s, b, l"):
        DEBiTExtractor(observation_space(), "xl")
    with pytest.raises(ImageNavError, match="imagegoal"):
        DEBiTExtractor(spaces.Dict(rgb=observation_space()["rgb"]))
    with pytest.raises(ImageNavError, match="normalize_images"):
        unscaled = {key: value.float() for key, value in tensors(noise_observations(1)).items()}
        DEBiTExtractor(observation_space(), TINY_VIT)(unscaled)
    with pytest.raises(ImageNavError, match="no device 'cuda:99'"):
        choose_device("cuda:99")
    with pytest.raises(ImageNavError, match="bfloat16"):
        choose_precision("half", torch.device("cpu"))
