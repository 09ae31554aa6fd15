"""What a bag of ours holds, and the core's records as its messages."""

import dataclasses
from functools import cache
from typing import Any, Literal

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from surehand.paths import SHARE
from surehand.schema import Schema
from surehand.settings import Settings

INFO, MODEL, SCENE = "recorder/info", "world_model/active", "scene/current"
STATE, VERDICT, JOINT_STATES = "state_estimator/state", "safety_gate/verdict", "joint_states"
JOINT_STATE = "sensor_msgs/msg/JointState"
TYPES = {
    INFO: "std_msgs/msg/String",
    MODEL: "surehand_msgs/msg/ActiveModel",
    SCENE: "surehand_msgs/msg/Scene",
    STATE: "surehand_msgs/msg/ArmState",
    VERDICT: "surehand_msgs/msg/Verdict",
    JOINT_STATES: JOINT_STATE,
}


class Info(Schema):
    """A bag's first message, as JSON."""

    version: Literal[1] = 1
    settings: Settings


@cache
def typestore() -> Typestore:
    """Jazzy's message types, and ours from their definitions."""
    store = get_typestore(Stores.ROS2_JAZZY)
    for path in (SHARE / "ros2_ws" / "src" / "surehand_msgs" / "msg").glob("*.msg"):
        store.register(get_types_from_msg(path.read_text(encoding="utf-8"), f"surehand_msgs/msg/{path.stem}"))
    return store


def fields_of(record: Any) -> dict[str, Any]:
    """A record's values, as the fields of the message of the same name."""

    def converted(value: Any) -> Any:
        if dataclasses.is_dataclass(value):
            return typestore().types[f"surehand_msgs/msg/{type(value).__name__}"](**fields_of(value))
        if isinstance(value, tuple):
            return [converted(each) for each in value]
        return value.ravel() if hasattr(value, "ndim") and value.ndim else value

    return {field.name: converted(getattr(record, field.name)) for field in dataclasses.fields(record)}
