"""Strict reading of what users write: one base class, shared field types and one file reader."""

import difflib
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError

from surehand.errors import InputError

MAX_FILE_BYTES = 256 * 1024
MAX_REPORTED_ERRORS = 5


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number, got a boolean")
    return value


def exactly(count: int) -> AfterValidator:
    def check(values: tuple[float, ...]) -> tuple[float, ...]:
        if len(values) != count:
            raise ValueError(f"expected {count} numbers, got {len(values)}")
        return values

    return AfterValidator(check)


def _normalise(quaternion: tuple[float, ...]) -> tuple[float, ...]:
    length = math.hypot(*quaternion)
    if length < 1e-6:
        raise ValueError("a zero quaternion is no rotation; the identity is [0, 0, 0, 1] (x y z w)")
    return tuple(part / length for part in quaternion)


Number = Annotated[float, BeforeValidator(_refuse_boolean)]
Positive = Annotated[Number, Field(gt=0)]
Coordinate = Annotated[Number, Field(ge=-100, le=100)]
Point = Annotated[tuple[Coordinate, ...], exactly(3)]
Joints = Annotated[tuple[Number, ...], exactly(7)]
Quaternion = Annotated[tuple[Number, ...], exactly(4), AfterValidator(_normalise)]


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that a name is unknown, with the nearest known one or else all of them."""
    choices = list(known)
    nearest = difflib.get_close_matches(str(name), choices, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"expected one of: {', '.join(choices)}"
    return f"unknown {kind} {name!r}; {hint}"


class Schema(BaseModel):
    """An immutable record that refuses unknown keys and non-finite numbers."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            for key in data:
                if key not in cls.model_fields:
                    raise ValueError(unknown("key", key, cls.model_fields))
        return data

    @classmethod
    def parse(cls, data: Any, source: object = None) -> Self:
        """Validate plain data, or raise an InputError that names `source` and each bad field."""
        with _explained(source):
            return cls.model_validate(data, context=source.parent if isinstance(source, Path) else None)

    @classmethod
    def parse_json(cls, text: str, source: object) -> Self:
        with _explained(source):
            return cls.model_validate_json(text)

    @classmethod
    def read(cls, path: Path | str) -> Self:
        """Read a YAML or JSON file."""
        return cls.parse(read_yaml(Path(path)), Path(path))

    def write(self, path: Path) -> None:
        """Write JSON. A reader sees the old file or the new one, never a part."""
        partial = path.with_name(f".{path.name}.partial")
        partial.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")
        partial.replace(path)


@contextmanager
def _explained(source: object) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        causes = "; ".join(map(_describe, error.errors()[:MAX_REPORTED_ERRORS]))
        raise InputError(f"{source}: {causes}" if source else causes) from None


def _describe(error: Any) -> str:
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
    cause = error["msg"].removeprefix("Value error, ")
    if error["type"] == "model_type":
        cause = "expected keys and values"
    elif error["type"] == "tuple_type":
        cause = "expected a list"
    elif error["type"] != "value_error" and isinstance(error["input"], str | int | float):
        cause += f", got {error['input']!r:.40}"
    return f"{field}: {cause}" if field else cause


def read_yaml(path: Path, most_bytes: int = MAX_FILE_BYTES) -> Any:
    """Load a YAML 1.2 file. A repeated key is an error, since it would silently drop an obstacle."""
    try:
        if path.stat().st_size > most_bytes:
            raise InputError(f"{path}: larger than the limit of {most_bytes // 1024} KiB")
        return YAML(typ="safe", pure=True).load(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split()):.300}") from None
