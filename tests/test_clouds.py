import numpy as np
import pytest

from benchmarks.camera import cloud_message, scene_points, show_arm
from surehand.errors import InputError
from surehand.safety.clouds import CloudFilter
from surehand.safety.space import FreeSpace
from surehand.scene.layout import cloud_shapes
from surehand.scene.obstacles import Scene
from surehand.settings import READY, Settings
from surehand_ros.scene_messages import read_points

POST = {"name": "post", "box": {"size": (0.06, 0.06, 0.2)}, "position": (0.2, 0.25, 0.5)}
SCENE, HOME = Scene.parse({"scene": [POST]}), np.array([READY])


def seen(arm, position=HOME[0]):
    random = np.random.default_rng(0)
    points = scene_points(SCENE, 60_000, random)
    show_arm(points, arm, position, random)
    return points


def inside(boxes, points):
    return ((boxes[:, None, :3] <= points) & (points <= boxes[:, None, 3:])).all(axis=2).any(axis=0)


def test_only_the_obstacle_is_left_of_a_noisy_cloud(arm):
    boxes = CloudFilter(arm.settings).boxes(seen(arm), False, FreeSpace(arm, Scene()), HOME)
    half, faces = np.array(POST["box"]["size"]) / 2, np.vstack([np.eye(3), -np.eye(3)])
    assert inside(boxes, POST["position"] + faces * half).all()
    assert (np.abs(boxes.reshape(-1, 3) - POST["position"]) < half + 0.045).all()


def test_an_allowed_object_is_cleared(arm):
    space = FreeSpace(arm, SCENE.model_copy(update={"allowed": ("post",)}))
    assert len(CloudFilter(arm.settings).boxes(seen(arm), False, space, HOME)) == 0


def test_the_arm_does_not_erase_what_it_approaches(arm):
    clouds, space, close = CloudFilter(arm.settings), FreeSpace(arm, Scene()), HOME + np.eye(7)[0] * 0.5
    first = clouds.boxes(seen(arm), False, space, HOME)
    later = clouds.boxes(seen(arm, close[0]), False, space, close)
    assert space.but(cloud=cloud_shapes(later)).slack(close[0])[0] < 0
    np.testing.assert_array_equal(later, first)


def test_a_fixed_camera_is_placed_by_its_settings(arm):
    clouds = CloudFilter(Settings(cloud={"position": (1, 0, 1), "orientation": (1, 0, 0, 0)}))
    boxes = clouds.boxes(np.full((5, 3), 0.21, np.float32), True, FreeSpace(arm, Scene()), HOME)
    assert inside(boxes, np.array([[1.21, -0.21, 0.79]])).all()


def test_a_blind_camera_is_no_empty_scene(arm):
    points = np.array([[np.nan] * 3, [0, 0, 0], [np.inf, 0, 1]], np.float32)
    with pytest.raises(InputError, match="no point is valid"):
        CloudFilter(arm.settings).boxes(points, False, FreeSpace(arm, Scene()), HOME)


def test_points_are_read_through_padding_and_a_short_message_is_refused():
    padded = np.arange(24, dtype=np.float32).reshape(2, 12)
    cloud = cloud_message(padded, "")
    cloud.height, cloud.width, cloud.point_step, cloud.row_step = 2, 2, 20, 48
    assert read_points(cloud).tolist() == [[0, 1, 2], [5, 6, 7], [12, 13, 14], [17, 18, 19]]
    cloud.height = 3
    with pytest.raises(InputError, match="data: its size"):
        read_points(cloud)
