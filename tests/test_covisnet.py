"""CoViS-Net's networks, losses, messages and per-robot interface."""

import math
import os
import struct

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from agents.covisnet import losses
from agents.covisnet.dinov2 import dinov2_features
from agents.covisnet.messages import MessageFormat
from agents.covisnet.nano import invert, planar_pose
from agents.covisnet.poses import Poses, principal_quaternion, rotation_matrix
from agents.covisnet.robot import Robot
from agents.covisnet.samples import Pool, dense_labels
from agents.covisnet.sizes import Backbone
from agents.debit.planar import XZ, carry, patch_points
from imagenav_gym.datasets.groups import GroupSampler
from imagenav_gym.datasets.sources import HouseSeed
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import make_team_protocol
from tests.covisnets import KINDS, dinov2_folder, images, tiny_network

HALF = math.sqrt(0.5)
IDENTITY, LEFT = torch.tensor([[0.0, 0, 0, 1]]), torch.tensor([[0, HALF, 0, HALF]])


def test_our_dinov2_gives_the_features_of_transformers():
    from transformers import Dinov2Model

    pictures = images(2, 98)
    pixels = (pictures / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    model = Dinov2Model.from_pretrained(dinov2_folder())
    outputs = model(pixels.permute(0, 3, 1, 2), output_hidden_states=True)
    expected = torch.cat([model.layernorm(outputs.hidden_states[1]), outputs.last_hidden_state], 2)[:, 1:]
    ours = dinov2_features(Backbone(dinov2_folder(), 32, 98, (1, 2)), pictures)
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("change", [{"width": 48}, {"layers": (3,)}, {"name": "/"}])
def test_a_dinov2_that_does_not_fit_is_refused(change):
    with pytest.raises(ImageNavError, match=r"Cannot load .* as a DINOv2"):
        dinov2_features(Backbone(**{"name": dinov2_folder(), "width": 32, "layers": (2,)} | change), images(1))


def test_the_position_loss_by_hand():
    loss = losses.position_loss(torch.tensor([[1.0, 0, 2]]), torch.tensor([[1, math.e, 4]]), torch.zeros(1, 3))
    assert loss.item() == pytest.approx(((0 + 1) + (1 + 0) + (math.log(4) + 1)) / 2 / 3)


@pytest.mark.parametrize("signs", [(1, 1), (-1, 1), (1, -1)])
def test_the_rotation_loss_by_hand_and_for_either_sign(signs):
    # A quarter turn changes four entries of the matrix by 1 each; a half turn two by 2.
    guesses, truth = signs[0] * torch.cat([IDENTITY, LEFT, torch.tensor([[1.0, 0, 0, 0]])]), signs[1] * IDENTITY
    assert losses.squared_chord(guesses, truth).tolist() == pytest.approx([0, 4, 8], abs=1e-5)
    loss = losses.rotation_loss(guesses, torch.tensor([1.0, 2, 4]), truth)
    assert loss.tolist() == pytest.approx([0, (math.log(2) + 2) / 2, (math.log(4) + 2) / 2], abs=1e-5)


def test_the_map_loss_by_hand():
    truth = torch.tensor([[[1, 0], [0, 0]], [[1, 0], [0, 0]], [[0, 0], [0, 0]]], dtype=torch.bool)
    logits = torch.stack([torch.zeros(2, 2), 60.0 * truth[1] - 30, torch.full((2, 2), -30.0)])
    unsure = 0.75 * (1 - (2 * 0.5 + 1) / (2 + 1 + 1)) + 0.25 * math.log(2)
    assert losses.map_loss(logits, truth).tolist() == pytest.approx([unsure, 0, 0], abs=1e-6)


def test_a_rotation_is_the_matrixs_principal_eigenvector():
    values = torch.randn(200, 10, generator=torch.Generator().manual_seed(0))
    matrices = torch.zeros(200, 4, 4)
    matrices[:, *torch.triu_indices(4, 4)] = values
    expected, found = torch.linalg.eigh(matrices, "U").eigenvectors[..., -1], principal_quaternion(values)
    assert (found * expected).sum(1).abs().min() > 0.9999
    assert found[:, 3].min() >= 0
    np.testing.assert_allclose(rotation_matrix(found), Rotation.from_quat(found).as_matrix(), atol=1e-5)


@pytest.mark.parametrize(("rotation", "row", "column"), [(IDENTITY, 4.5, 19.5), (LEFT, 9.5, 14.5), (-LEFT, 9.5, 14.5)])
def test_nano_lays_a_neighbours_floor_where_it_belongs(rotation, row, column):
    """The neighbour is 1 m ahead and 1 m to the right, and marks the floor 1 m before it. Cells are 0.2 m."""
    mapper = tiny_network("matcher").mapper
    fan = torch.zeros(1, 21, 16, 6)
    fan[0, 10, 6:8] = 1
    mapper.fan.forward = lambda _: fan.view(1, 7, -1)
    laid = mapper.lay(torch.ones(1, 49, 24) * 1.73, planar_pose(torch.tensor([[1.0, 0, -1]]), rotation))[0, 0]
    centre = [float((laid.sum(1 - axis) * torch.arange(30)).sum() / laid.sum()) for axis in (0, 1)]
    assert centre == pytest.approx([row, column], abs=0.3)


def test_dense_labels_agree_with_the_pose_labels():
    protocol = make_team_protocol("covisnet-level", width=56, height=56)
    groups = GroupSampler([HouseSeed(7)], protocol, depth=True).draw(4)
    labels = {name: torch.from_numpy(array).float() for name, array in dense_labels(groups).items()}
    group, peer, own = np.unravel_index(int(labels["overlaps"].argmax()), labels["overlaps"].shape)
    pose = planar_pose(*(torch.from_numpy(x[group, own, peer][None]) for x in (groups.positions, groups.rotations)))
    points = patch_points(labels["depth"][group], labels["lenses"][group])
    carried = carry(points[peer][None], labels["normals"][group, peer][None], pose)[0, :, :2]
    matches = labels["matches"][group, peer, own, :, :-1]
    seen = matches.sum(1) > 0.99
    assert (matches @ points[own][:, XZ] - carried)[seen].norm(dim=1).median() < 0.25
    back = planar_pose(*(torch.from_numpy(x[group, peer, own][None]) for x in (groups.positions, groups.rotations)))
    torch.testing.assert_close(invert(pose), back)


def test_the_pool_deals_each_group_as_often_as_asked():
    made = []

    def make(count):
        made.extend(range(len(made), len(made) + count))
        return {"id": torch.tensor(made[-count:])}

    torch.manual_seed(0)
    pool = Pool(make, 3)
    uses = torch.cat([pool.draw(6)["id"] for _ in range(200)]).bincount()
    assert uses.max() == 3
    assert (uses[:20] == 3).all()
    assert len(made) < 1200 / 3 * 1.3


@pytest.mark.parametrize("kind", KINDS)
def test_one_robot_gets_the_batched_results_in_any_order_and_alone(kind):
    robot, pictures = Robot(tiny_network(kind)), images(4)
    own, *others = (robot.encode(picture.numpy()) for picture in pictures)
    estimate = robot.estimate(own, others)
    messages = robot.network.encode(pictures)
    poses, maps = robot.network.localize(messages, messages[[1, 2, 3, 0]], torch.tensor([0, 0, 0, 1]))
    for ours, batched in zip(estimate, (*poses.rows(slice(3)), maps[0]), strict=True):
        np.testing.assert_allclose(ours, batched, atol=5e-3)  # Batching can round a value of a message the other way.

    shuffled = robot.estimate(own, others[::-1])
    np.testing.assert_allclose(shuffled.position[::-1], estimate.position, atol=1e-5)
    np.testing.assert_allclose(shuffled.map, estimate.map, atol=1e-5)
    alone = robot.estimate(robot.encode(pictures[2]), [])
    assert (alone.position.shape, alone.rotation_variance.shape, alone.map.shape) == ((0, 3), (0,), (60, 60))
    np.testing.assert_allclose(alone.map, maps[2], atol=5e-3)
    assert not np.allclose(robot.estimate(own, []).map, estimate.map, atol=1e-4)
    assert robot.estimate(own, others, with_map=False).map is None


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("mode", "moves"), [("none", False), ("predicted", True)])
def test_only_a_map_with_poses_depends_on_them(kind, mode, moves):
    network = tiny_network(kind, map_poses=mode)
    own, peer = network.encode(images(2)).chunk(2)
    ahead, left, negated = (
        network.maps(own, peer, Poses.exact(torch.ones(1, 3), turn), torch.tensor([0]))
        for turn in (IDENTITY, LEFT, -LEFT)
    )
    assert torch.equal(ahead, left) != moves
    assert torch.equal(left, negated)


def test_the_papers_network_computes_the_same_with_and_without_gradients():
    network, pictures = tiny_network("transformer"), images(2)
    results = []
    for trained in False, True:
        messages = network.requires_grad_(trained).encode(pictures)
        results.append(network.localize(messages[:1], messages[1:], torch.zeros(1, dtype=torch.long)))
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


def test_the_papers_message_is_6144_bytes_and_a_header():
    values, paper = torch.randn(128, 24).half().float(), MessageFormat(128, 24, 1)
    message = paper.pack(values)
    assert len(message) == paper.size == 6144 + 16
    assert message[:12] == b"CVN\x01\x80\x00\x18\x00\x01\x00\x00\x00"
    assert struct.unpack_from("<e", message, 18)[0] == values[0, 1]
    assert torch.equal(paper.unpack(bytearray(message)), values)


def test_a_truncated_damaged_or_foreign_message_is_refused():
    picture, robot = images(1)[0], Robot(tiny_network("transformer"))
    good = robot.encode(picture)
    bad = {
        b"": "has 0 bytes",
        good[:-1]: "has 79 bytes, and a whole one has 80",
        good + b"\0": "has 81 bytes",
        good[:-1] + bytes([good[-1] ^ 1]): "damaged",
        robot.format.pack(torch.full((4, 8), math.nan)): "damaged",
        b"x" * 80: "not one of CoViS-Net's",
        b"CVN\x02" + good[4:]: "version 2",
        Robot(tiny_network("transformer", tokens=8, features=4)).encode(picture): "is 8 × 4, not 4 × 8",
        Robot(tiny_network("transformer", seed=1)).encode(picture): "other weights",
        good.hex(): "not a str",
    }
    for message, cause in bad.items():
        with pytest.raises(ImageNavError, match=f"Received message 1 .*{cause}"):
            robot.estimate(good, [good, message])
    with pytest.raises(ImageNavError, match="list of messages"):
        robot.estimate(good, good)
    with pytest.raises(ImageNavError, match="uint8 RGB"):
        robot.encode(picture / 255)


@pytest.mark.skipif(not os.environ.get("IMAGENAV_TEST_EXPORTS"), reason="set IMAGENAV_TEST_EXPORTS=1")
@pytest.mark.parametrize("kind", KINDS)
def test_onnx_gives_the_robots_results(kind, tmp_path):
    from agents.export.robot import export_robot, largest_difference

    robot = Robot(tiny_network(kind))
    pictures = images(3, robot.network.shape.backbone.resolution).numpy()
    export_robot(robot, tmp_path, neighbours=3)
    assert largest_difference(robot, tmp_path, pictures) < 5e-3
    assert largest_difference(Robot(tiny_network(kind, seed=1)), tmp_path, pictures) > 0.1
