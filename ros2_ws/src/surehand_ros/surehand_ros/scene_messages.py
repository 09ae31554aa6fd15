"""Obstacles and point clouds from their ROS messages."""

import array
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from sensor_msgs.msg import PointCloud2, PointField
from surehand_msgs import msg

from surehand.errors import InputError
from surehand.messages import Array
from surehand.scene.moveit import primitive_fields
from surehand.scene.obstacles import MAX_OBSTACLES, MAX_TRIANGLES, Obstacle
from surehand_ros.frames import Frames
from surehand_ros.requests import pose_fields, xyz

FLOAT_FORMATS = {PointField.FLOAT32: "f4", PointField.FLOAT64: "f8"}


def read_obstacles(frames: Frames, messages: list[msg.Obstacle]) -> list[Obstacle]:
    if len(messages) > MAX_OBSTACLES or sum(len(each.mesh.triangles) for each in messages) > MAX_TRIANGLES:
        raise InputError(f"obstacles: the limits are {MAX_OBSTACLES} obstacles and {MAX_TRIANGLES} triangles")
    return [_read_obstacle(frames, message, f"obstacles[{index}]") for index, message in enumerate(messages)]


def _read_obstacle(frames: Frames, message: msg.Obstacle, field: str) -> Obstacle:
    fields = {"name": message.name, "mass": message.mass, "tracked": message.tracked}
    if message.primitive.type:
        try:
            fields |= primitive_fields(message.primitive.type, list(message.primitive.dimensions))
        except ValueError as error:
            raise InputError(f"{field}.primitive: {error}") from None
    if message.mesh.triangles:
        triangles = [each.vertex_indices.tolist() for each in message.mesh.triangles]
        fields["mesh"] = {"vertices": list(map(xyz, message.mesh.vertices)), "triangles": triangles}
    fields |= pose_fields(frames, message.pose, f"{field}.pose", velocity=xyz(message.velocity))
    return Obstacle.parse(fields, field)


def read_points(cloud: PointCloud2) -> Any:
    """(n, 3) float32."""
    fields = {each.name: each for each in cloud.fields if each.datatype in FLOAT_FORMATS}
    if not fields.keys() >= set("xyz"):
        raise InputError("fields: expected x, y and z as floats")
    order = ">" if cloud.is_bigendian else "<"
    layout = {
        "names": list("xyz"),
        "formats": [order + FLOAT_FORMATS[fields[name].datatype] for name in "xyz"],
        "offsets": [fields[name].offset for name in "xyz"],
        "itemsize": cloud.point_step,
    }
    try:
        strides = cloud.row_step, cloud.point_step
        records = np.ndarray((cloud.height, cloud.width), np.dtype(layout), cloud.data, strides=strides)  # type: ignore[call-overload]
    except (TypeError, ValueError):
        raise InputError("data: its size does not fit height, width, row_step and point_step") from None
    if cloud.height > 1 and cloud.row_step < cloud.width * cloud.point_step:
        raise InputError("row_step: it is shorter than a row of points")
    return np.ascontiguousarray(structured_to_unstructured(records), np.float32).reshape(-1, 3)


def voxels_message(boxes: Array) -> msg.Voxels:
    return msg.Voxels(boxes=array.array("d", boxes.tobytes()))


def read_voxels(message: msg.Voxels) -> Array:
    return np.array(message.boxes, dtype=float).reshape(-1, 6)
