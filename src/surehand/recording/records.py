"""The core's records from messages of the same names and fields, whether rclpy's or a bag's."""

import dataclasses
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, get_args, get_origin

import numpy as np

from surehand.messages import JOINTS, Array, Prediction

Conversion = Callable[[Any], Any]


def from_message[Record](kind: type[Record], message: Any) -> Record:
    """A field that is newer than the message keeps its default."""
    readers = _readers(kind, type(message))  # type: ignore[arg-type]
    return kind(**{name: read(getattr(message, name)) for name, read in readers})


@lru_cache(maxsize=64)
def _readers(kind: type, message_type: type) -> list[tuple[str, Conversion]]:
    def reader(field: Any) -> Conversion:
        if dataclasses.is_dataclass(field.type):
            return partial(from_message, field.type)  # type: ignore[arg-type]
        if get_origin(field.type) is tuple:
            return lambda messages: tuple(from_message(get_args(field.type)[0], each) for each in messages)
        if kind is Prediction:  # a ragged one comes out short, and the gate refuses it
            return lambda flat: np.array(flat[: len(flat) // JOINTS * JOINTS], dtype=float).reshape(-1, JOINTS)
        if field.type is Array:
            return (lambda flat: flat.reshape(JOINTS, 2, 2).copy()) if field.name == "covariance" else np.ndarray.copy
        return field.type

    present = {*dir(message_type), *getattr(message_type, "__dataclass_fields__", ())}
    return [(field.name, reader(field)) for field in dataclasses.fields(kind) if field.name in present]
