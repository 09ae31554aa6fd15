"""How much room the arm's real collision shapes have, in one place and along a path.

A constraint's slack is its distance less its margin. Constraints are numbered: each joint's lower and upper
limit, the tilt, then the pairs of the arm's own pieces, then every piece against each obstacle in turn.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from surehand.kernels.compile import inline, kernel, lean, scratch
from surehand.kernels.convex import Shape, distance
from surehand.kernels.frames import cross, frame_at, length, minus, place, put_vector, rotate, vector_at
from surehand.kernels.kinematics import FRAMES, place_links, swing
from surehand.kernels.shapes import HULL, first_link_stopped, half_extents, kind_of, point_distance
from surehand.kernels.tree import BRANCH, within
from surehand.messages import JOINTS, Array

MAX_PIECES = 32
TILT = 2 * JOINTS
LIMIT_CONSTRAINTS = TILT + 1
FINEST_SWEEP = 2e-4  # rad, summed over the joints


class Space(NamedTuple):
    """The arm as convex pieces, and all that it must keep clear of."""

    chain: Array
    vertices: Array  # (n, 3), each in its link's frame
    pieces: Any  # (pieces, 3) integers: link, first vertex, end of the vertices
    balls: Array  # (pieces, 4): centre and radius of a ball around each
    pairs: Any  # (pairs, 2) pieces that can meet, the one nearer the base first
    pair_margins: Array  # (pairs, 2): the margin, and the share of any extra room that the pair can give
    bounds: Array  # (2, 7) joint limits, less their margin
    upright: Array  # empty, or an axis in the frame of link 7 and how far it may tilt from the vertical
    obstacles: Array
    allowed: Any  # for each obstacle, whether the hand may touch it
    nodes: Array  # a tree over the obstacles, from kernels/tree.py
    links: Any
    margin: float


class Room(NamedTuple):
    """Extra slack asked for along a path. It shrinks towards places that have less."""

    amount: float
    slope: float  # m regained for each rad away from a place
    places: Array  # (n, 8): a configuration, and the room asked for there


@inline
def hull_shape(space: Space, frames: Array, piece: int) -> Shape:
    frame = frame_at(frames, space.pieces[piece, 0])
    return HULL, frame, (0.0, 0.0, 0.0), space.pieces[piece, 1], space.pieces[piece, 2]


@inline
def _noted(slack: float, constraint: int, least: float, which: int, slacks: Array) -> tuple[float, int]:
    if len(slacks):
        slacks[constraint] = min(slacks[constraint], slack)
    return (slack, constraint) if slack < least else (least, which)


@inline
def _tilt_slack(upright: Array, frames: Array, radius: Array) -> float:
    axis = rotate(frame_at(frames, JOINTS), (upright[0], upright[1], upright[2]))
    slack = upright[3] - math.atan2(math.hypot(axis[0], axis[1]), axis[2])
    for joint in range(1, JOINTS):  # the first turns about the vertical
        slack -= radius[joint] * length(cross(frame_at(frames, joint + 1)[2], axis))
    return slack


@lean
def tightest(space: Space, q: Array, radius: Array, room: float, enough: float, slacks: Array) -> tuple[float, int]:
    """The least slack, less `room`, anywhere in the joint box q ± radius, and its constraint.

    Returns (enough, -1) if none is less than `enough`. Unless `slacks` is empty, each constraint's
    entry is lowered to its slack, where that is under `enough`.
    """
    frames = scratch((FRAMES, 3, 4), np.float64)
    centres = scratch((MAX_PIECES, 3), np.float64)
    blur = scratch((MAX_PIECES, FRAMES), np.float64)
    place_links(space.chain, q, frames)
    pieces, balls, obstacles, each = space.pieces, space.balls, space.obstacles, len(slacks) > 0
    least, which = enough, -1

    for constraint in range(TILT):
        joint, side = divmod(constraint, 2)
        slack = (space.bounds[side, joint] - q[joint]) * (2 * side - 1) - radius[joint] - room
        least, which = _noted(slack, constraint, least, which, slacks)
    if len(space.upright):
        least, which = _noted(_tilt_slack(space.upright, frames, radius) - room, TILT, least, which, slacks)

    # blur[piece, link]: how far the piece can move against that link. Turning the joints one by one from the
    # base outwards leaves each lever as it is at q, so the sum is a true bound and no linearisation.
    for piece in range(len(pieces)):
        link = pieces[piece, 0]
        centre = place(frame_at(frames, link), vector_at(balls, piece))
        put_vector(centres, piece, centre)
        blur[piece, link] = 0.0
        for joint in range(link - 1, -1, -1):
            lever = length(swing(frames, joint, centre)) + balls[piece, 3]
            blur[piece, joint] = blur[piece, joint + 1] + radius[joint] * lever

    for pair in range(len(space.pairs)):
        a, b = space.pairs[pair, 0], space.pairs[pair, 1]
        needed = space.pair_margins[pair, 0] + blur[b, pieces[a, 0]] + min(room, room * space.pair_margins[pair, 1])
        apart, wanted = minus(vector_at(centres, b), vector_at(centres, a)), needed + (enough if each else least)
        if length(apart) - balls[a, 3] - balls[b, 3] < wanted:
            slack = (
                distance(space.vertices, hull_shape(space, frames, b), hull_shape(space, frames, a), apart, wanted)
                - needed
            )
            least, which = _noted(slack, LIMIT_CONSTRAINTS + pair, least, which, slacks)

    for piece in range(len(pieces)):
        link, centre, needed = pieces[piece, 0], vector_at(centres, piece), space.margin + blur[piece, 0] + room
        node = 0 if link else len(space.nodes)
        while node < len(space.nodes):
            wanted, obstacle = needed + (enough if each else least), space.links[node, 1]
            near = within(space.nodes, node, centre, wanted + balls[piece, 3])
            node += 1 if near else space.links[node, 0]
            if not near or obstacle == BRANCH or (link == JOINTS and space.allowed[obstacle]):
                continue
            kind, frame = kind_of(obstacles, obstacle), frame_at(obstacles, obstacle)
            if (
                link >= first_link_stopped(kind)
                and point_distance(obstacles, obstacle, centre) - balls[piece, 3] < wanted
            ):
                shape, apart = (kind, frame, half_extents(obstacles, obstacle), 0, 0), minus(centre, frame[3])
                slack = distance(space.vertices, hull_shape(space, frames, piece), shape, apart, wanted) - needed
                constraint = LIMIT_CONSTRAINTS + len(space.pairs) + obstacle * len(pieces) + piece
                least, which = _noted(slack, constraint, least, which, slacks)
    return least, which


@inline
def joint_distance(a: Array, b: Array) -> float:
    total = 0.0
    for joint in range(JOINTS):
        total += (a[joint] - b[joint]) ** 2
    return math.sqrt(total)


@inline
def room_at(room: Room, q: Array) -> float:
    amount = room.amount
    for index in range(len(room.places)):
        amount = min(amount, room.places[index, JOINTS] + room.slope * joint_distance(room.places[index], q))
    return amount


@inline
def _enclose(path: Array, radii: Array, start: float, end: float, centre: Array, radius: Array) -> tuple[float, float]:
    """The joint box around a stretch of a tube. Returns how much of its size is motion, and how much is radius."""
    first, last = min(int(start), len(path) - 2), max(math.ceil(end), 1)
    motion = thickness = 0.0
    for joint in range(JOINTS):
        a = path[first, joint] + (start - first) * (path[first + 1, joint] - path[first, joint])
        b = path[last, joint] + (last - end) * (path[last - 1, joint] - path[last, joint])
        low, high, widest = min(a, b), max(a, b), max(radii[first, joint], radii[last, joint])
        for row in range(first + 1, last):
            low, high, widest = min(low, path[row, joint]), max(high, path[row, joint]), max(widest, radii[row, joint])
        centre[joint], radius[joint] = 0.5 * (low + high), 0.5 * (high - low) + widest
        motion += 0.5 * (high - low)
        thickness += widest
    return motion, thickness


@lean
def sweep(space: Space, path: Array, radii: Array, room: Room) -> tuple[float, int]:
    """The first broken constraint along a tube, between its (n, 7) rows too, with its slack; or (0, -1)."""
    centre, radius = scratch((JOINTS,), np.float64), scratch((JOINTS,), np.float64)
    done, total = 0.0, len(path) - 1.0
    stride = total
    while done < total:
        end = min(total, done + stride)
        motion, thickness = _enclose(path, radii, done, end, centre, radius)
        asked = room_at(room, centre)
        slack, constraint = tightest(space, centre, radius, asked, 0.0, centre[:0])
        if constraint < 0:
            done, stride = end, 1.5 * stride
        elif motion <= max(FINEST_SWEEP, 0.2 * thickness, 0.3 * asked):
            return slack, constraint
        else:
            stride = 0.4 * (end - done)
    return 0.0, -1


@lean
def tightest_row(space: Space, path: Array, radii: Array, enough: float, slacks: Array) -> tuple[float, int]:
    """`tightest` over the rows of a tube."""
    least, which = enough, -1
    for row in range(len(path) - 1, -1, -1):
        slack, constraint = tightest(space, path[row], radii[row], 0.0, enough if len(slacks) else least, slacks)
        if slack < least:
            least, which = slack, constraint
    return least, which


@kernel
def nearest_obstacles(space: Space, positions: Array, count: int) -> Any:
    """In float32, up to `count` obstacles that the hand may not touch: those nearest the joints in (n, 7) positions."""
    frames, gaps = np.empty((FRAMES, 3, 4)), np.full(len(space.obstacles), np.inf)
    for position in positions[: len(positions) * (len(gaps) > count)]:
        place_links(space.chain, position, frames)
        for obstacle in range(len(gaps)):
            for link in (3, 5, FRAMES - 1):
                gaps[obstacle] = min(
                    gaps[obstacle], point_distance(space.obstacles, obstacle, frame_at(frames, link)[3])
                )
    order = np.argsort(gaps)
    return space.obstacles[order[~space.allowed[order]][:count]].astype(np.float32)
