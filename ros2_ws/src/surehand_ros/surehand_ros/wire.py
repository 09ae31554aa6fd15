"""The core's per-tick records as the ROS messages of the same names and fields."""

import array
import dataclasses
from functools import cache
from typing import Any, get_origin

import numpy as np
from surehand_msgs import msg

from surehand.messages import Array, Prediction
from surehand.recording.records import Conversion


def message_type(kind: type) -> Any:
    return getattr(msg, kind.__name__)


def to_message(record: Any, message: Any = None) -> Any:
    """Fill `message`, or a new one."""
    message = message or message_type(type(record))()
    for name, write in _writers(type(record)):  # type: ignore[arg-type]
        if write is to_message:
            to_message(getattr(record, name), getattr(message, name))
        else:
            setattr(message, name, write(getattr(record, name)))
    return message


@cache
def _writers(kind: type) -> list[tuple[str, Conversion]]:
    def writer(field: Any) -> Conversion:
        if dataclasses.is_dataclass(field.type):
            return to_message
        if get_origin(field.type) is tuple:
            return lambda records: [to_message(each) for each in records]
        if kind is Prediction:
            return lambda rows: array.array("d", rows.tobytes())
        if field.type is Array:
            return np.ndarray.ravel
        return str if issubclass(field.type, str) else field.type

    return [(field.name, writer(field)) for field in dataclasses.fields(kind)]
