"""A depth camera's points as obstacles. This runs off the tick."""

from typing import Any

import numpy as np
import pinocchio as pin

from surehand.errors import InputError
from surehand.kernels.voxels import count_points, explained, merge
from surehand.messages import Array
from surehand.safety.space import FreeSpace
from surehand.scene.layout import pack_obstacle
from surehand.settings import Settings

MAX_POINTS, MAX_BOXES = 5_000_000, 20_000
REACH_CORNER, REACH_SIZE = np.array([-1.4, -1.4, -0.7]), np.array([2.8, 2.8, 2.4])  # m: all that the arm can touch
SAME_POSITION = 0.01  # rad
BY_AN_OBJECT, BY_THE_ARM = 1, 2


class CloudFilter:
    """Crops, voxelises and pads a cloud, and clears it of the floor, the arm, and held or allowed objects.

    Nothing can be told from the arm within a few centimetres of it. A voxel that was filled before the arm
    came that close therefore stays filled, or the arm would erase what it approaches.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = cloud = settings.cloud
        self._grid = np.zeros(np.ceil(REACH_SIZE / cloud.voxel).astype(int), np.uint8)
        self._filled = np.empty(0, np.int64)  # flat indices
        self._camera = pin.XYZQUATToSE3(np.array(cloud.position + cloud.orientation)).homogeneous[None, :3].copy()

    def boxes(self, points: Any, from_camera: bool, space: FreeSpace, positions: Array) -> Array:
        """(m, 6) corners of boxes around (n, 3) float32 points, taken while the arm was at some of (k, 7) positions."""
        cloud, grid, world = self._settings, self._grid, space.world.seen(space.poses)
        if len(points) > MAX_POINTS:
            raise InputError(f"{len(points)} points, and the limit is {MAX_POINTS}")
        sensor = self._camera if from_camera else np.eye(4)[None, :3].copy()
        lowest = cloud.noise if world.floor else -np.inf
        grid.fill(0)
        if not count_points(points, sensor, REACH_CORNER, cloud.voxel, lowest, grid) and len(points):
            raise InputError("no point is valid: the camera sees nothing")
        seen = np.flatnonzero(grid >= cloud.min_points)
        candidates = np.union1d(seen, self._filled)
        centres = REACH_CORNER + (self._cells(candidates) + 0.5) * cloud.voxel
        known = [pack_obstacle(each) for each in world.scene if each.name in world.allowed]
        reach = cloud.noise + cloud.voxel * np.sqrt(3) / 2
        positions = positions[np.unique((positions / SAME_POSITION).round(), axis=0, return_index=True)[1]]
        cause = explained(space.packed, positions, np.concatenate([np.empty((0, 4, 4)), *known]), centres, reach)
        stays = np.where(cause == BY_THE_ARM, np.isin(candidates, self._filled), np.isin(candidates, seen))
        self._filled = candidates[stays & (cause != BY_AN_OBJECT)]
        grid.fill(0)
        grid.flat[self._filled] = 1
        boxes = merge(grid, self._cells(self._filled))
        if len(boxes) > MAX_BOXES:
            raise InputError(f"it fills {len(boxes)} boxes, and the limit is {MAX_BOXES}; raise cloud.voxel")
        return np.tile(REACH_CORNER, 2) + boxes * cloud.voxel + np.repeat([-cloud.padding, cloud.padding], 3)

    def _cells(self, flat: Any) -> Any:
        return np.column_stack(np.unravel_index(flat, self._grid.shape))


def warm_up(space: FreeSpace) -> None:
    """Run the filter's kernels once, so that the first cloud is not late."""
    settings = space.arm.settings
    CloudFilter(settings).boxes(np.ones((1, 3), np.float32), False, space, np.array([settings.start]))
