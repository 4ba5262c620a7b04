"""Cross-view completion, relative pose with visibility, and their pictures."""

import math
import runpy

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from agents.checkpoints import CHECKPOINT, read_checkpoint, save_checkpoint
from agents.debit.croco import CrossViewCompletion, pixel_patches
from agents.debit.matcher import BinocularMatcher
from agents.debit.pairs import as_batch
from agents.debit.planar import XZ, camera_pose, carry, patch_points, solve_pose
from agents.debit.pose_heads import Prediction
from agents.debit.rpev import RelativePose, nearest_rotation
from agents.debit.sizes import MatcherShape
from agents.debit.vit import BinocularViT
from imagenav_gym.datasets.pairs import PairSampler
from imagenav_gym.datasets.sources import HouseSeed
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import Protocol
from tests.conftest import DATA
from tests.toys import TINY_MATCHER, TINY_VIT

TASKS = {
    "croco": lambda: CrossViewCompletion(vit(), sampler(), sampler()),
    "rpev": lambda: RelativePose(vit(), sampler(), sampler()),
    "dense": lambda: RelativePose(vit(), sampler(), sampler(), dense=True),
    "nano": lambda: RelativePose(BinocularMatcher(TINY_MATCHER.binocular), sampler(), sampler()),
}
EVERY_TASK = pytest.mark.parametrize("task", TASKS)


def sampler(**options):
    return PairSampler([[HouseSeed(7)]], Protocol(), **options)


def vit():
    return BinocularViT(TINY_VIT.binocular)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@EVERY_TASK
def test_terms_are_per_pair_whatever_the_micro_batch(task):
    objective = TASKS[task]()
    batch = objective.batch(6)
    whole = objective(batch)
    parts = [objective({name: x[rows] for name, x in batch.items()}) for rows in (slice(1), slice(1, 6))]
    for name, term in whole.items():
        assert term.shape == (6,)
        torch.testing.assert_close(term, torch.cat([part[name] for part in parts]), atol=1e-3, rtol=1e-3)


@EVERY_TASK
@pytest.mark.parametrize("bfloat16", [False, True])
def test_gradients_are_finite_and_reach_the_network(task, bfloat16):
    objective = TASKS[task]()
    with torch.autocast("cpu", torch.bfloat16, bfloat16):
        loss = objective(objective.batch(16))["loss"].mean()
    loss.backward()
    gradients = {name: parameter.grad for name, parameter in objective.named_parameters()}
    assert all(gradient.isfinite().all() for gradient in gradients.values() if gradient is not None)
    # Only the policy reads the matcher's last norm.
    assert all(
        gradient is not None or (task == "nano" and "decoder_norm" in name) for name, gradient in gradients.items()
    )


@EVERY_TASK
def test_validation_repeats_and_pictures_are_images(task):
    objective = TASKS[task]()
    with torch.autocast("cpu", torch.bfloat16):
        measures, pictures = objective.validate(40), objective.pictures()
        objective.batch(2)
        assert measures == objective.validate(40)
    assert measures and all(map(math.isfinite, measures.values()))
    assert set(pictures) == {"correspondences", "reconstructions" if task == "croco" else "episode"}
    for picture in pictures.values():
        assert (picture.dtype, picture.shape[2:]) == (np.uint8, (3,))
        assert picture.std() > 20


def test_completion_cannot_see_what_is_masked():
    objective = TASKS["croco"]()
    batch = objective.batch(1)
    predicted, hidden = objective.complete(batch)
    assert hidden.sum() == 44
    pixels = hidden.view(7, 7).repeat_interleave(16, 0).repeat_interleave(16, 1)
    batch["images"][0, 1].masked_fill_(pixels, 0)
    assert torch.equal(objective.complete(batch)[0], predicted)
    batch["images"][0, 0] = 0
    assert not torch.allclose(objective.complete(batch)[0], predicted)


def test_completion_heads_have_the_layout_of_the_released_ones():
    shapes = {name: tuple(x.shape) for name, x in TASKS["croco"]().heads.state_dict().items()}
    assert shapes == {"mask_token": (1, 1, 8), "prediction_head.weight": (768, 8), "prediction_head.bias": (768,)}
    images = torch.rand(1, 3, 112, 112)
    assert torch.equal(pixel_patches(images)[0, 9], images[0, :, 16:32, 32:48].permute(1, 2, 0).flatten())


def test_the_papers_loss_ignores_the_pose_of_a_hidden_goal():
    objective = TASKS["rpev"]()
    for head, output in zip(
        (objective.heads.translation, objective.heads.rotation, objective.heads.visibility),
        ([1, 0, -2], torch.eye(3).flatten().tolist(), [0.5]),
        strict=True,
    ):
        head[-1].load_state_dict({"weight": torch.zeros_like(head[-1].weight), "bias": torch.tensor(output).float()})
    labels = {
        "visibility": torch.tensor([0.9, 0.19]),
        "translation": torch.zeros(2, 3),
        "rotation": torch.diag(torch.tensor([-1.0, 1, -1])).expand(2, 3, 3),
    }
    torch.testing.assert_close(objective(objective.batch(2) | labels)["loss"], torch.tensor([0.4 + 3 + 4, 0.31]))


def test_measures_count_poses_only_where_the_goal_is_visible(monkeypatch):
    objective = TASKS["nano"]()
    turns = Rotation.from_euler("y", [[9], [11], [0], [25], [0]], degrees=True).as_matrix()
    shifts = torch.tensor([0.9, 0, 1.1, 0, 0])[:, None] * torch.tensor([0.6, 0, 0.8])
    prediction = Prediction(shifts, torch.tensor(turns).float(), torch.tensor([0.54, 0.56, 0.46, 0.1, 0.1]))
    monkeypatch.setattr(objective, "predict", lambda *_: prediction)
    truth = {"translation": torch.zeros(5, 3), "rotation": torch.eye(3).expand(5, 3, 3)}
    scores = objective.scores(objective.batch(5) | truth | {"visibility": torch.tensor([0.5, 0.5, 0.5, 0.5, 0.1])})
    assert scores["within_1m_10deg"].tolist() == [True, False, False, False]
    assert scores["within_2m_20deg"].tolist() == [True, True, True, False]
    assert scores["visibility_within_5pct"].tolist() == [True, False, True, False, True]


def test_the_matchers_geometry_agrees_with_the_labels_for_any_camera():
    protocol = Protocol(96, 128, 70.0)
    pairs = as_batch(PairSampler([[HouseSeed(7)]], protocol, goal_cameras=True, tilt=True).draw(64, 1))
    lenses = pairs["lenses"].unbind(1)
    translation, rotation = camera_pose(pairs["level_pose"], *lenses)
    torch.testing.assert_close(rotation, pairs["rotation"])
    assert (translation - pairs["translation"]).norm(dim=1).median() < 0.02

    own, goal = (patch_points(pairs["depth"][:, view], lenses[view]) for view in range(2))
    matches = pairs["matches"][:, 1, :, :-1]
    whole = matches.sum(2) > 0.99
    carried = carry(goal, pairs["normals"][:, 1], pairs["level_pose"])
    assert ((matches @ own)[..., XZ] - carried[..., :2]).norm(dim=2)[whole].median() < 0.15
    assert ((matches @ own)[..., 1] - goal[..., 1]).abs()[whole].median() < 0.1
    assert (matches @ pairs["normals"][:, 0] - carried[..., 2:]).norm(dim=2)[whole].median() < 0.2


@pytest.mark.parametrize(("trust", "expected"), [(20.0, 100), (-20.0, 85)])
def test_parallel_walls_correct_a_rough_turn(trust, expected):
    def direction(degrees):
        return torch.tensor([[math.cos(math.radians(degrees)), math.sin(math.radians(degrees))]])

    points, walls = torch.zeros(1, 1, 2), (direction(4 * 30), direction(4 * 20), torch.tensor([trust]))
    normals = direction(85).flip(1)[None], direction(0).flip(1)[None]
    pose = solve_pose(points, normals[0], points, normals[1], torch.ones(1, 1, 2), walls)
    torch.testing.assert_close(pose[:, 2:], direction(expected))


def test_predictions_are_rotations_from_images_of_any_size():
    images, goals = np.zeros((2, 64, 48, 3), np.uint8), np.full((2, 200, 200, 3), 99, np.uint8)
    rotation = TASKS["rpev"]().predict(images, goals).rotation
    torch.testing.assert_close(rotation @ rotation.mT, torch.eye(3).expand(2, 3, 3))
    torch.testing.assert_close(nearest_rotation(torch.diag(torch.tensor([3.0, 2, -1]))[None])[0], torch.eye(3))


def test_the_matcher_learns_the_poses_of_one_batch():
    objective = RelativePose(BinocularMatcher(MatcherShape(32, 2, 16)), sampler(), sampler(), visible_share=1)
    batch, optimiser = objective.batch(8), torch.optim.Adam(objective.parameters(), 2e-3)
    before = objective.scores(batch)["within_2m_20deg"].float().mean()
    for _ in range(60):
        optimiser.zero_grad()
        objective(batch)["loss"].mean().backward()
        optimiser.step()
    assert before < 0.5 < 0.8 < objective.scores(batch)["within_2m_20deg"].float().mean()


def test_mistakes_are_explained():
    with pytest.raises(ImageNavError, match="Leave this stage out"):
        CrossViewCompletion(BinocularMatcher(TINY_MATCHER.binocular), sampler(), sampler())
    with pytest.raises(ImageNavError, match="mask_ratio"):
        CrossViewCompletion(vit(), sampler(), sampler(), mask_ratio=1)
    with pytest.raises(ImageNavError, match="one goal for each"):
        TASKS["nano"]().predict(np.zeros((2, 8, 8, 3), np.uint8), np.zeros((1, 8, 8, 3), np.uint8))


def test_the_example_draws_a_runs_pictures(tmp_path, monkeypatch, capsys):
    sample = read_checkpoint(DATA / "checkpoint_v1" / "vit.safetensors")
    heads = {"croco": TASKS["croco"]().heads.state_dict(), "rpev": TASKS["dense"]().heads.state_dict()}
    save_checkpoint(tmp_path / CHECKPOINT, sample.header, sample.weights, heads)
    main = runpy.run_path(str(DATA.parents[1] / "examples" / "pretraining_pictures.py"))["main"]
    options = ["-o", str(tmp_path), "--pairs", "20", "--env-kwargs", "scenes:[7]"]
    monkeypatch.setattr("sys.argv", ["", str(tmp_path), *options])
    main()
    assert "rpev within_1m_10deg" in capsys.readouterr().out
    assert len(list(tmp_path.glob("*.png"))) == 4
    save_checkpoint(tmp_path / CHECKPOINT, sample.header, sample.weights)
    with pytest.raises(ImageNavError, match="no pre-training heads"):
        main()
