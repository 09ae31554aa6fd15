"""Points as a depth camera might give them: of the floor, the obstacles and the arm, noisy, with holes and strays."""

import array

import numpy as np
from sensor_msgs.msg import PointCloud2, PointField

from surehand.kernels.kinematics import FRAMES, place_links
from surehand.messages import Array
from surehand.robot.arm import Arm
from surehand.robot.hulls import body
from surehand.scene.layout import half_size
from surehand.scene.obstacles import Obstacle, Scene
from surehand.scene.world import placement

NOISE = 0.003  # m
FLOOR_SHARE, ARM_SHARE, INVALID_SHARE, STRAY_SHARE = 0.35, 0.05, 0.1, 0.001


def _surface(obstacle: Obstacle, count: int, random: np.random.Generator) -> Array:
    points = random.normal(size=(count, 3))
    rim, cap = np.linalg.norm(points[:, :2], axis=1), np.abs(points[:, 2])
    size = (
        np.abs(points).max(axis=1)
        if obstacle.box
        else np.maximum(rim, cap)
        if obstacle.cylinder
        else np.hypot(rim, cap)
    )
    pose = placement(obstacle)
    return (points / size[:, None] * half_size(obstacle)[1]) @ pose.rotation.T + pose.translation


def scene_points(scene: Scene, count: int, random: np.random.Generator) -> Array:
    """(count, 3) float32. The first ARM_SHARE of them are left for `show_arm`."""
    points = np.full((count, 3), np.nan, np.float32)
    each = int(count * (1 - FLOOR_SHARE - ARM_SHARE - INVALID_SHARE - STRAY_SHARE)) // len(scene.scene)
    floor = random.uniform(-2, 2, (int(count * FLOOR_SHARE), 3)) * [1, 1, 0]
    strays = random.uniform(-1, 1, (int(count * STRAY_SHARE), 3))
    seen = np.vstack([floor, strays, *(_surface(obstacle, each, random) for obstacle in scene.scene)])
    points[-len(seen) :] = seen + random.normal(0, NOISE, seen.shape)
    return points


def show_arm(points: Array, arm: Arm, position: Array, random: np.random.Generator) -> None:
    frames, pieces = np.empty((FRAMES, 3, 4)), body(arm, (0.08, 0.08), None)
    place_links(arm.chain, position, frames)
    links = np.repeat(pieces.spans[:, 0], pieces.spans[:, 2] - pieces.spans[:, 1])
    corners = np.einsum("nij,nj->ni", frames[links, :, :3], pieces.vertices) + frames[links, :, 3]
    count = int(len(points) * ARM_SHARE)
    points[:count] = np.resize(corners, (count, 3)) + NOISE * random.standard_normal((count, 3), np.float32)


def cloud_message(points: Array, frame: str) -> PointCloud2:
    fields = [
        PointField(name=name, offset=4 * axis, datatype=PointField.FLOAT32, count=1) for axis, name in enumerate("xyz")
    ]
    cloud = PointCloud2(height=1, width=len(points), fields=fields, point_step=12, row_step=12 * len(points))
    cloud.header.frame_id, cloud.data = frame, array.array("B", points.tobytes())
    return cloud
