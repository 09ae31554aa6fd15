"""The core's per-tick records to and from the ROS messages of the same names and fields."""

import array
import dataclasses
from typing import Any, TypeVar, get_args

import numpy as np
from surehand_msgs import msg

from surehand.messages import JOINTS, Array, Prediction

Record = TypeVar("Record")


def _fields(kind: type) -> list[tuple[str, Any]]:
    return [(field.name, field.type) for field in dataclasses.fields(kind)]


def message_type(kind: type) -> Any:
    return getattr(msg, kind.__name__)


def to_message(record: Any, message: Any = None) -> Any:
    """Fill `message`, or a new one."""
    message = message or message_type(type(record))()
    for name, kind in _fields(type(record)):
        value = getattr(record, name)
        if dataclasses.is_dataclass(kind):
            to_message(value, getattr(message, name))
        elif isinstance(value, tuple):
            setattr(message, name, [to_message(each) for each in value])
        elif kind is not Array:
            setattr(message, name, str(value) if isinstance(value, str) else value)
        elif isinstance(record, Prediction):
            setattr(message, name, array.array("d", value.tobytes()))
        else:
            setattr(message, name, value.ravel())
    return message


def from_message(kind: type[Record], message: Any) -> Record:
    values = []
    for name, field_kind in _fields(kind):  # type: ignore[arg-type]
        value = getattr(message, name)
        if dataclasses.is_dataclass(field_kind):
            value = from_message(field_kind, value)  # type: ignore[arg-type]
        elif kind is Prediction:  # a ragged one comes out short, and the gate refuses it
            value = np.array(value[: len(value) // JOINTS * JOINTS], dtype=float).reshape(-1, JOINTS)
        elif field_kind is Array:
            value = value.reshape(JOINTS, 2, 2) if name == "covariance" else value
        elif isinstance(value, list):
            value = tuple(from_message(get_args(field_kind)[0], each) for each in value)
        else:
            value = field_kind(value)
        values.append(value)
    return kind(*values)
