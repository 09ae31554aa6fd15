"""The model of a pushed object on disk: a folder with object.json and weights.safetensors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from surehand.errors import InputError
from surehand.models.ensemble import Networks
from surehand.models.pushed import INPUTS, ObjectModel, Outline
from surehand.models.store import damage_named, network_tensors, networks_in, read_tensors, write_tensors
from surehand.scene.obstacles import Box, Cylinder, Obstacle
from surehand.schema import Point, Positive, Schema
from surehand.settings import Settings

CARD = "object.json"


class ObjectCard(Schema):
    version: Literal[1] = 1
    name: str
    box: Box | None = None
    cylinder: Cylinder | None = None
    tool_offset: Point
    seconds: Positive  # of play
    hash: str  # SHA-256 of the weights file


@dataclass(frozen=True)
class StoredObject:
    card: ObjectCard
    model: ObjectModel


def save_object_model(folder: Path, networks: Networks, thing: Obstacle, settings: Settings, seconds: float) -> None:
    ObjectCard(
        name=thing.name,
        box=thing.box,
        cylinder=thing.cylinder,
        tool_offset=settings.tool.offset,
        seconds=seconds,
        hash=write_tensors(folder, network_tensors(networks)),
    ).write(folder / CARD)


def load_object_models(settings: Settings, folder: Path | None = None) -> dict[str, StoredObject]:
    """By name: the model in a folder, or those in its subfolders. By default it is the one that the settings name."""
    if not (folder := folder or (Path(settings.object_models) if settings.object_models else None)):
        return {}
    cards = [folder / CARD] if (folder / CARD).exists() else sorted(folder.glob(f"*/{CARD}"))
    if not cards:
        raise InputError(f"object_models: there is no {CARD} in {folder} or its subfolders")
    models: dict[str, StoredObject] = {}
    for path in cards:
        stored = _load(path.parent, settings)
        if models.setdefault(stored.card.name, stored) is not stored:
            raise InputError(f"object_models: {folder} holds two models of {stored.card.name!r}")
    return models


def _load(folder: Path, settings: Settings) -> StoredObject:
    card = ObjectCard.read(folder / CARD)
    if card.tool_offset != settings.tool.offset:
        raise InputError(f"object_models: {folder} was learned with tool.offset {list(card.tool_offset)}")
    shape = Obstacle.parse({"box": card.box, "cylinder": card.cylinder, "position": (0, 0, 0)}, folder / CARD)
    outline = Outline.of(shape)
    with damage_named("object_models", folder):
        networks = networks_in(read_tensors(folder, card.hash, CARD), INPUTS, outline.outputs)
        return StoredObject(card, ObjectModel(networks, outline))
