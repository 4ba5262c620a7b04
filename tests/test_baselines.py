"""The Siamese and early-fusion policies."""

import pytest
import torch

from agents import load_agent
from agents.baselines.resnets import EarlyFusionExtractor, SiameseExtractor
from tests.toys import noise_observations, observation_space, tensors
from zoo import train


@pytest.mark.parametrize(("kind", "channels", "layers"), [(SiameseExtractor, 3, 17), (EarlyFusionExtractor, 6, 9)])
def test_they_are_half_width_resnets_that_see_the_goal(kind, channels, layers):
    extractor, observations = kind(observation_space()), tensors(noise_observations(2))
    resnet = extractor.resnet
    assert (resnet.stem.conv.in_channels, resnet.stem.conv.out_channels) == (channels, 32)
    assert 1 + 2 * len(resnet.blocks) == layers
    features = extractor(observations)
    assert features.shape == (2, extractor.features_dim)
    assert (extractor(observations | {"imagegoal": observations["rgb"]}) - features).abs().max() > 1e-3


def test_the_siamese_encodes_both_images_with_the_same_weights():
    observations = tensors(noise_observations(2))
    features = SiameseExtractor(observation_space())(observations | {"imagegoal": observations["rgb"]})
    torch.testing.assert_close(features[:, :512], features[:, 512:1024])


@pytest.mark.parametrize("recipe", ["siamese", "early-fusion"])
def test_their_recipes_train_every_weight_and_the_run_loads(recipe, tmp_path):
    command = [recipe, "-f", str(tmp_path), "-n", "4", "--env-kwargs", "scenes:[7]", "--set", "agent.hidden_size:8"]
    first = load_agent(train.main(command))
    second = load_agent(train.main([*command, "--pretrained", str(tmp_path / f"{recipe}_1")]))
    before = first.policy.parts().state_dict()
    for name, parameter in second.policy.parts().named_parameters():
        assert 0 < (parameter - before[name]).abs().max() < 1e-3, name
    assert second.act(noise_observations(3), [True] * 3).shape == (3,)
