"""What must hold for a push to begin, and to go on."""

import math
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

import numpy as np

from surehand.errors import ErrorCode, InputError
from surehand.estimation.objects import lost
from surehand.messages import ArmState, ObjectState
from surehand.models.pushed import ObjectModel, Outline, Placing
from surehand.models.pushed_store import ObjectCard, StoredObject
from surehand.planning.pushing.ground import Ground
from surehand.planning.pushing.subject import Subject, pointing_down
from surehand.planning.targets import Targets
from surehand.robot.arm import Arm
from surehand.safety.space import FreeSpace
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Obstacle, Scene
from surehand.scene.world import World
from surehand.settings import READY

WIDEST = 0.5  # m across the object
SHAPE_ERROR = 0.005  # m
CLOSED = 0.003  # m between fingers that count as closed
OFF_THE_SURFACE = 0.02  # m by which a goal may lie above or below the object


def pushable(world: World, name: str) -> Obstacle:
    """The scene's object of that name. Raises an InputError unless it may be pushed."""
    if world.held:
        raise InputError(f"object: the hand holds {world.held.name!r}; let go of it first")
    thing = world.find(name, "object")
    for lacking, cause in (
        (not thing.mass, "is fixed; give it a mass"),
        (not thing.tracked, "is not tracked; give it `tracked: true`"),
        (name not in world.allowed, "may not be touched; list it under `allowed`"),
        (not (thing.box or thing.cylinder), "is neither a box nor a cylinder"),
    ):
        if lacking:
            raise InputError(f"object: {name!r} {cause}")
    if 2 * Outline.of(thing).radius > WIDEST:
        raise InputError(f"object: {name!r} is more than {WIDEST:g} m across")
    return thing


def same_shape(a: Obstacle | ObjectCard, b: Obstacle) -> bool:
    return (a.box, a.cylinder) == (b.box, b.cylinder)


def model_of(thing: Obstacle, models: Mapping[str, StoredObject]) -> ObjectModel:
    remedy = f"learn one with `surehand learn --push {thing.name}`, and give it as object_models"
    if (stored := models.get(thing.name)) is None:
        raise InputError(f"object: there is no model of {thing.name!r}; {remedy}", ErrorCode.NO_MODEL)
    if not same_shape(stored.card, thing):
        raise InputError(f"object: the model of {thing.name!r} is for another shape; {remedy}", ErrorCode.NO_MODEL)
    return stored.model


def is_open(state: ArmState) -> bool:
    return state.hand.width > CLOSED


def require_closed_fingers(state: ArmState) -> None:
    if state.hand.grasping:
        raise InputError("object: the hand is grasping something; let go of it first")
    if is_open(state):
        raise InputError("object: pushing takes closed fingers; send gripper/command 0", ErrorCode.FINGERS_OPEN)


def was_seen(state: ArmState, name: str) -> bool:
    return (seen := state.tracked(name)) is not None and math.isfinite(seen.time)


def in_view(arm: Arm, state: ArmState, name: str) -> ObjectState:
    """An object's state. Raises an InputError if its tracker has been silent for too long."""
    seen, cause = state.tracked(name), lost(arm.settings, state, name)
    if seen is None or cause:
        raise InputError(f"object: {cause}", ErrorCode.OBJECT_LOST)
    return seen


def others_to_push(space: FreeSpace, name: str) -> list[Subject]:
    """The objects besides one that the hand may have been pushing."""
    world, subjects = space.world.seen(space.poses), []
    for other in (each.name for each in space.layout.tracked if each.name != name):
        with suppress(InputError):
            subjects.append(Subject.at_its_place(space.arm, pushable(world, other)))
    return subjects


def require_solid(arm: Arm, subject: Subject, placing: Placing) -> None:
    """With the hand at rest beside an object: the next stroke must not come down on one that is not where it seems."""
    depth = subject.touching - subject.outline.nearest(placing)[0]
    if depth > SHAPE_ERROR + 2 * arm.settings.tracker.noise:
        shown = f"the tracker shows the fingers {1000 * depth:.0f} mm inside {subject.thing.name!r}"
        raise InputError(
            f"object: {shown}; its poses are frozen or too noisy, or its size is wrong", ErrorCode.OBJECT_LOST
        )


def place_of(goal: Goal) -> complex:
    assert goal.position
    return complex(*goal.position[:2])


@lru_cache(maxsize=4)
def unhindered(arm: Arm) -> Targets:
    """What the arm reaches with nothing in its way."""
    return Targets(FreeSpace(arm, Scene(floor=False)))


def checked_ground(space: FreeSpace, subject: Subject, goal: Goal) -> Ground:
    """The map for a push. Raises an InputError if the goal is off the surface, out of reach, or has no room."""
    assert goal.position
    if not subject.bottom - OFF_THE_SURFACE <= (z := goal.position[2]) <= subject.top + OFF_THE_SURFACE:
        cause = f"z is {z:g} m, but {subject.thing.name!r} slides with its centre at {subject.pose[2]:.3f} m"
        raise InputError(f"position: {cause}", ErrorCode.UNREACHABLE)
    for field, place in (("object", subject.centre), ("position", place_of(goal))):
        try:
            unhindered(space.arm).all(
                pointing_down(place, subject.height, place), np.array(READY), space.arm.settings.seed
            )
        except InputError as error:
            raise InputError(f"{field}: {str(error).removeprefix('position: ')}", ErrorCode.UNREACHABLE) from None
    return Ground(space, subject, place_of(goal))


def after_push(space: FreeSpace, goal: Goal, models: Mapping[str, StoredObject]) -> FreeSpace:
    """Check a push ahead of its time, and return the space with the object at its goal."""
    thing, place = pushable(space.world.seen(space.poses), goal.object), place_of(goal)
    model_of(thing, models)
    checked_ground(space, Subject.at_its_place(space.arm, thing), goal)
    return space.but(poses={**space.poses, thing.name: (place.real, place.imag, thing.position[2], *thing.orientation)})
