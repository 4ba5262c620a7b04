"""The authors' files: against their code's recorded outputs, and as starting points for training."""

import json
import math
import re
import sys
import types
import zipfile

import numpy as np
import pytest
import torch

from agents import DEBiTExtractor, load_agent, load_encoder
from agents.checkpoints import CHECKPOINT, read_checkpoint
from agents.debit.sizes import SIZES, Architecture, Stack, ViTShape
from agents.evaluation.evaluator import evaluate
from agents.layers.pth import read_pth
from agents.layers.transformer import sincos_positions
from agents.loading import open_checkpoint
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import Protocol
from tests.conftest import DATA
from tests.toys import formula, observation_space, tensors, tiny_recipe
from zoo import train

RECORDED = DATA / "debit_tiny"
SHAPES = json.loads((RECORDED / "parameters.json").read_text())
BUFFERS = tensors(np.load(RECORDED / "buffers.npz"))
PREFIX = "actor_critic.net.binocular_encoder."
SMALL = Architecture(ViTShape(Stack(64, 1, 1), Stack(32, 1, 1)))


def state_dict(shape, fill=formula, side=7):
    """The recorded keys, with the blocks and widths of another size."""
    encoder, decoder = shape.encoder, shape.decoder
    widths = {old * n: new * n for old, new in ((384, encoder.width), (256, decoder.width)) for n in (1, 3, 4)}
    depths, weights = {"enc": encoder.depth, "dec": decoder.depth}, dict(BUFFERS)
    for key, sides in SHAPES.items():
        sides = [widths.get(side, side) for side in sides] if key.startswith(PREFIX) else sides
        if not (block := re.search(r"(enc|dec)_blocks\.(\d+)", key)):
            weights[key] = fill(key, sides)
        elif block[2] == "0":
            keys = (key.replace("blocks.0", f"blocks.{index}") for index in range(depths[block[1]]))
            weights |= {key: fill(key, sides) for key in keys}
    if shape != SIZES["t"].binocular:
        weights[f"{PREFIX}enc_pos_embed"] = sincos_positions(side, encoder.width)
        weights[f"{PREFIX}dec_pos_embed"] = sincos_positions(side, decoder.width)
    return weights


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A small agent, its encoder as the authors' script extracts it, and a CroCo of the same shape at 224²."""
    folder, agent = tmp_path_factory.mktemp("official"), state_dict(SMALL.binocular)
    encoders = [
        {key.removeprefix(PREFIX): value for key, value in weights.items() if key.startswith(PREFIX)}
        for weights in (agent, state_dict(SMALL.binocular, side=14))
    ]
    croco = {key: value for key, value in encoders[1].items() if not key.startswith("head")}
    croco |= {"mask_token": torch.ones(1, 1, 32), "prediction_head.weight": torch.ones(768, 32)}
    croco["prediction_head.bias"] = torch.ones(768)
    torch.save({"state_dict": agent, "extra_state": {"step": 1000}}, folder / "agent.pth")
    torch.save({"model": encoders[0]}, folder / "encoder.pth")
    torch.save({"model": croco}, folder / "CroCo.pth")
    return folder


@torch.no_grad()
def test_a_released_agent_gives_the_recorded_outputs(tmp_path):
    weights = state_dict(SIZES["t"].binocular)
    assert weights.keys() == SHAPES.keys() | BUFFERS.keys()
    torch.save({"state_dict": weights}, tmp_path / "debit_tiny.pth")
    agent, episode = load_agent(tmp_path / "debit_tiny.pth"), dict(np.load(RECORDED / "episode.npz"))
    assert agent.protocol == Protocol(width=224, height=224)

    episode["imagegoal"] = episode["imagegoal"][None].repeat(4, 0)
    # The file holds the actions as the official policy was given them, before it added one: it embedded 0, 2, 3, 4.
    episode["prev_action"][1:] += 1
    features = agent.policy.features_extractor(tensors(episode))
    np.testing.assert_allclose(features[:, :512], episode["monocular"], atol=1e-4)
    np.testing.assert_allclose(features[:, 512:-32], episode["binocular"], atol=1e-4)
    for step in range(4):
        observation = {key: value[step : step + 1] for key, value in episode.items()}
        np.testing.assert_allclose(agent.probabilities(observation, [step == 0]), observation["probs"], atol=1e-5)
        np.testing.assert_allclose(agent.policy.value_net(agent._memory)[0], observation["value"], atol=1e-5)


@pytest.mark.parametrize("size", ["s", "b", "l"])
def test_every_released_size_is_recognised(tmp_path, size):
    weights = state_dict(SIZES[size].binocular, lambda _, sides: torch.zeros(1).expand(sides))
    torch.save({"state_dict": weights}, tmp_path / "agent.pth")
    assert load_agent(tmp_path / "agent.pth").header.network.extractor.binocular == SIZES[size].binocular


def test_a_released_agent_is_scored_under_its_own_protocol(files):
    result = evaluate(str(files / "agent.pth"), env_kwargs={"scenes": [7], "max_steps": 3}, episodes=2)
    assert (result.env["protocol"]["width"], result.training_steps, len(result.episodes)) == (224, 1000, 2)


def test_pickled_objects_are_neither_imported_nor_run(tmp_path, monkeypatch):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    module = types.ModuleType("absent_config")
    for name, base in ("Node", object), ("DictConfig", dict), ("ListConfig", list):
        setattr(module, name, type(name, (base,), {"__module__": module.__name__}))
    node = module.Node()
    node.parent = config = module.DictConfig(node=node, items=module.ListConfig([1, np.float32(2)]), trap=Trap())
    weights = torch.nn.Linear(3, 2).state_dict() | {"view": torch.arange(6).view(2, 3).T[1:]}
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, module.__name__, module)
        torch.save({"config": config, "state_dict": weights}, tmp_path / "agent.pth")
    torch.testing.assert_close(dict(read_pth(tmp_path / "agent.pth")["state_dict"]), dict(weights))
    assert not (tmp_path / "sprung").exists()


def test_crocos_positions_are_those_of_the_same_places_in_the_image(files):
    options = load_encoder(files / "CroCo.pth")
    encoder = DEBiTExtractor(observation_space(), **options).binocular
    assert options["size"] == SMALL
    assert not any(parameter.requires_grad for parameter in encoder.parameters())
    # A patch at 112² covers two by two of CroCo's, so the one in row 2 and column 4 is centred on (4.5, 8.5).
    expected = [math.sin(8.5), math.cos(8.5), math.sin(4.5), math.cos(4.5)]
    assert encoder.encoder_positions[2 * 7 + 4, ::16].tolist() == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(
    ("name", "options", "stages", "side"),
    [
        ("CroCo.pth", [], ["rpev", "ppo"], 112),
        ("encoder.pth", [], ["ppo"], 112),
        ("agent.pth", ["--encoder-only"], ["ppo"], 112),
        ("agent.pth", ["--set", "agent.hidden_size:512"], ["ppo"], 224),
    ],
)
def test_training_goes_on_from_where_a_file_left_off(files, tmp_path, name, options, stages, side):
    command = [*tiny_recipe(tmp_path, size=SMALL), "--skip", "dagger", "-n", "2", "--pretrained", str(files / name)]
    run, source = read_checkpoint(train.main([*command, *options]) / CHECKPOINT), open_checkpoint(files / name)
    assert (list(run.header.stages), run.header.protocol.width, run.header.network.frozen) == (stages, side, True)
    assert run.header.steps == (1002 if side == 224 else 2)
    key = "extractor.binocular.decoder.0.mlp.fc1.weight"
    torch.testing.assert_close(run.weights[key], source.weights[key], atol=1e-3 * ("rpev" in stages), rtol=0)
    if side == 224:
        torch.testing.assert_close(
            run.weights["gru.weight_hh_l0"], source.weights["gru.weight_hh_l0"], atol=2e-3, rtol=0
        )


def test_croco_can_be_trained_further_with_its_own_heads(files, tmp_path):
    command = [*tiny_recipe(tmp_path, size=SMALL), "--only", "croco", "--pretrained", str(files / "CroCo.pth")]
    for name, value in read_checkpoint(train.main(command) / CHECKPOINT).heads["croco"].items():
        assert 0 < (value - 1).abs().max() < 0.01, name


def test_mistakes_are_explained(files, tmp_path):
    with pytest.raises(ImageNavError, match="holds an encoder and no agent"):
        load_agent(files / "CroCo.pth")
    with pytest.raises(ImageNavError, match="Choose its own size"):
        train.main([*tiny_recipe(tmp_path), "--pretrained", str(files / "CroCo.pth")])
    with pytest.raises(ImageNavError, match="hidden_size 512"):
        train.main([*tiny_recipe(tmp_path, size=SMALL), "--pretrained", str(files / "agent.pth")])

    path = tmp_path / "bad.pth"
    for content in [], {"model": {"weight": torch.ones(1)}}, {"state_dict": {"net.x": "text"}}:
        torch.save(content, path)
        with pytest.raises(ImageNavError, match="neither a released DEBiT agent nor CroCo"):
            load_agent(path)
    path.write_bytes((files / "CroCo.pth").read_bytes()[:-1000])
    with pytest.raises(ImageNavError, match=r"bad\.pth is damaged"):
        load_agent(path)
    with zipfile.ZipFile(files / "CroCo.pth") as whole, zipfile.ZipFile(path, "w") as short:
        for name in whole.namelist():
            short.writestr(name, whole.read(name)[: 4 if name.endswith("data/0") else None])
    with pytest.raises(ImageNavError, match=r"bad\.pth is damaged"):
        load_agent(path)
