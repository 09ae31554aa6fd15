"""MoveIt planning scenes in YAML, as MotionBenchMaker, Robowflex and `ros2 topic echo` write them."""

from typing import Any

import numpy as np
import pinocchio as pin

from surehand.errors import InputError
from surehand.schema import Point, Quaternion, Schema

BASE_FRAMES = ("", "world", "base", "panda_link0", "fr3_link0")
PRIMITIVES = {1: "box", 2: "sphere", 3: "cylinder"}  # shape_msgs/SolidPrimitive's constants


class _Pose(Schema):
    position: Point
    orientation: Quaternion


def from_planning_scene(data: dict[str, Any], source: object) -> dict[str, Any]:
    """The same obstacles as a scene file's data. There is no floor, as MoveIt has none."""
    field = "world"
    try:
        world, state = data["world"] or {}, data.get("robot_state") or {}
        if state.get("attached_collision_objects") or ((world.get("octomap") or {}).get("octomap") or {}).get("data"):
            raise ValueError("attached objects and octomaps are not supported")
        for transform in (state.get("multi_dof_joint_state") or {}).get("transforms") or []:
            if not _placement(
                {"position": transform["translation"], "orientation": transform["rotation"]}
            ).isIdentity():
                raise ValueError("the robot's base must be at the world's origin")
        obstacles = []
        for index, item in enumerate(world.get("collision_objects") or []):
            field = f"world.collision_objects[{index}]"
            obstacles += _obstacles(item)
    except KeyError as error:
        raise InputError(f"{source}: {field}: {error} is missing") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{source}: {field}: {error}") from None
    return {"scene": obstacles, "floor": False}


def _numbers(value: Any, keys: str) -> Any:
    return [value[key] for key in keys] if isinstance(value, dict) else value


def _placement(data: dict[str, Any]) -> pin.SE3:
    fields = {"position": _numbers(data["position"], "xyz"), "orientation": _numbers(data["orientation"], "xyzw")}
    pose = _Pose.parse(fields)
    return pin.XYZQUATToSE3(np.r_[pose.position, pose.orientation])


def _obstacles(item: dict[str, Any]) -> list[dict[str, Any]]:
    if (frame := (item.get("header") or {}).get("frame_id") or "").lstrip("/") not in BASE_FRAMES:
        raise ValueError(f"unknown frame {frame!r}; obstacles must be in the robot's base frame")
    if item.get("planes"):
        raise ValueError("planes are not supported; use a box")
    shapes = [
        *(primitive_fields(each["type"], each["dimensions"]) for each in item.get("primitives") or []),
        *map(_mesh, item.get("meshes") or []),
    ]
    poses = [*(item.get("primitive_poses") or []), *(item.get("mesh_poses") or [])]
    if not shapes or len(shapes) != len(poses):
        raise ValueError(f"{len(shapes)} shapes and {len(poses)} poses")
    origin = _placement(item["pose"]) if "pose" in item else pin.SE3.Identity()
    obstacles = []
    for index, (shape, pose) in enumerate(zip(shapes, poses, strict=True)):
        placed = pin.SE3ToXYZQUAT(origin * _placement(pose)).tolist()
        name = f"{item['id']}/{index}" if len(shapes) > 1 else item["id"]
        obstacles.append({"name": name, **shape, "position": placed[:3], "orientation": placed[3:]})
    return obstacles


def primitive_fields(kind: Any, dimensions: list[float]) -> dict[str, Any]:
    """A shape_msgs/SolidPrimitive, whose type is a number or a name, as an obstacle's shape."""
    kind = str(PRIMITIVES.get(kind, kind)).lower()
    if kind == "box":
        return {"box": {"size": dimensions}}
    keys = {"sphere": ["radius"], "cylinder": ["height", "radius"]}.get(kind, [])
    if not keys or len(keys) != len(dimensions):
        raise ValueError(f"a primitive of type {kind} with {len(dimensions)} dimensions is not supported")
    return {kind: dict(zip(keys, dimensions, strict=True))}


def _mesh(mesh: dict[str, Any]) -> dict[str, Any]:
    if "resource" in mesh:
        if len(scales := set(mesh.get("dimensions") or [1.0])) > 1:
            raise ValueError("a mesh must be scaled alike on every axis")
        return {"mesh": {"file": mesh["resource"].removeprefix("file://"), "scale": scales.pop()}}
    triangles = [each["vertex_indices"] if isinstance(each, dict) else each for each in mesh["triangles"]]
    return {"mesh": {"vertices": [_numbers(vertex, "xyz") for vertex in mesh["vertices"]], "triangles": triangles}}
