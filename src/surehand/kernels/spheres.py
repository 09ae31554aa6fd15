"""A sphere model of the arm on lanes: where its spheres are, and how deep they reach into obstacles and each other."""

from typing import Any, NamedTuple

import numpy as np

from surehand.kernels.compile import inline, lean, scratch
from surehand.kernels.frames import (
    Frame,
    Vector,
    compose,
    dot,
    frame_at,
    length,
    minus,
    unrotate,
    vector_at,
)
from surehand.kernels.lanes import WIDTH, Floats, Real, any_below, larger, like, load, sincos, smaller, store
from surehand.kernels.shapes import BOX, box_distance, first_link_stopped, half_extents, kind_of, point_distance
from surehand.messages import JOINTS

SHOULDER_LINKS, FOREARM_LINK = 3, 5  # the links before the first can meet those from the second on
LINKS, MAX_SPHERES, MAX_OBSTACLES = JOINTS + 1, 64, 32
FRAME_ROWS = 4 * LINKS
SQUARE = 1e-9  # rad from a quarter turn that count as rounding
SKIN = 0.08  # m that a link's ball may move before its list of near obstacles is made again


class Spheres(NamedTuple):
    """Each link's spheres. The first of each link is a ball around the others, to skip what is far."""

    chain: Floats
    centres: Floats  # (n, 3), in the link's frame
    starts: Any  # (9,): each link's first sphere, and the end
    radii: Floats  # (n,) against obstacles
    self_radii: Floats  # (n,) against the arm itself


class Placed(NamedTuple):
    """The caller's scratch space, which remembers each link's near obstacles from one placing to the next."""

    frames: Floats  # (FRAME_ROWS, 3, WIDTH): each link's axes and origin
    centres: Floats  # (MAX_SPHERES, 3, WIDTH): the balls', and those of other spheres once they are needed
    anchors: Floats  # (LINKS, 3, WIDTH): where each ball was when its list was made
    near: Any  # (LINKS, MAX_OBSTACLES) uint8: the lists
    counts: Any  # (LINKS,) int8: their lengths, or -1


@inline
def _get(rows: Floats, row: int) -> Vector:
    return load(rows, (row, 0, 0)), load(rows, (row, 1, 0)), load(rows, (row, 2, 0))


@inline
def _put(rows: Floats, row: int, a: Vector) -> None:
    store(rows, (row, 0, 0), a[0])
    store(rows, (row, 1, 0), a[1])
    store(rows, (row, 2, 0), a[2])


@inline
def _inside(spheres: Spheres, link: int) -> range:
    """The spheres in a link's ball. Unsigned, or numba tests for an index from the end."""
    return range(np.uint64(spheres.starts[link] + 1), np.uint64(spheres.starts[link + 1]))


@inline
def place_base(spheres: Spheres, frames: Floats, centres: Floats) -> None:
    """Once, before `place_links`."""
    for row in range(4):
        _put(frames, row, (row == 0, row == 1, row == 2))
    _put(centres, 0, vector_at(spheres.centres, 0))


@inline
def prepare(spheres: Spheres, placed: Placed) -> None:
    place_base(spheres, placed.frames, placed.centres)
    for link in range(LINKS):
        placed.counts[link] = -1


@inline
def _frame(frames: Floats, link: int) -> Frame:
    return _get(frames, 4 * link), _get(frames, 4 * link + 1), _get(frames, 4 * link + 2), _get(frames, 4 * link + 3)


@inline
def _mounted(axes: Vector, mount: Frame, quarter_turn: bool) -> Vector:
    """One coordinate of a mount's axes, from that of its parent's."""
    if quarter_turn:
        return axes[0], axes[2] * mount[1][2], axes[1] * mount[2][1]
    return unrotate(mount, axes)


@inline
def _along(origin: Real, axes: Vector, point: Vector) -> Real:
    return origin + axes[0] * point[0] + axes[1] * point[1] + axes[2] * point[2]


@inline
def place_links(spheres: Spheres, q: Floats, sample: int, frames: Floats, centres: Floats) -> Frame:
    """Fill the frames and the balls' centres for the configurations at q[:, sample:], and return the TCP's frame.

    It is `next_link` for one coordinate at a time, as a whole frame of lanes overflows the registers.
    """
    turns = scratch((JOINTS, 2, WIDTH), np.float32)
    for joint in range(JOINTS):
        sine, cosine = sincos(load(q, (joint, sample)))
        store(turns, (joint, 0, 0), sine)
        store(turns, (joint, 1, 0), cosine)
    for link in range(1, LINKS):
        mount, ball, at = frame_at(spheres.chain, link - 1), spheres.starts[link], 4 * link
        sine, cosine = load(turns, (link - 1, 0, 0)), load(turns, (link - 1, 1, 0))
        middle = vector_at(spheres.centres, ball)
        # About x, as most joints of most arms are mounted.
        quarter_turn = abs(mount[0][1]) + abs(mount[0][2]) + abs(mount[1][1]) < SQUARE and mount[0][0] > 0
        for i in range(3):
            axes = load(frames, (at - 4, i, 0)), load(frames, (at - 3, i, 0)), load(frames, (at - 2, i, 0))
            origin = _along(load(frames, (at - 1, i, 0)), axes, mount[3])
            x, y, z = _mounted(axes, mount, quarter_turn)
            x, y = x * cosine + y * sine, y * cosine - x * sine
            store(frames, (at, i, 0), x)
            store(frames, (at + 1, i, 0), y)
            store(frames, (at + 2, i, 0), z)
            store(frames, (at + 3, i, 0), origin)
            store(centres, (ball, i, 0), _along(origin, (x, y, z), middle))
    return compose(_frame(frames, JOINTS), frame_at(spheres.chain, JOINTS))


@inline
def _place_spheres(spheres: Spheres, frames: Floats, link: int, centres: Floats) -> None:
    x, y, z, origin = _frame(frames, link)
    for sphere in _inside(spheres, link):
        centre = vector_at(spheres.centres, sphere)
        store(centres, (sphere, 0, 0), _along(origin[0], (x[0], y[0], z[0]), centre))
        store(centres, (sphere, 1, 0), _along(origin[1], (x[1], y[1], z[1]), centre))
        store(centres, (sphere, 2, 0), _along(origin[2], (x[2], y[2], z[2]), centre))


@inline
def _reaches(obstacles: Floats, obstacle: int, centre: Vector, radius: Real) -> bool:
    """Whether a sphere touches an obstacle in any lane. A box, the commonest, needs no root for that."""
    if kind_of(obstacles, obstacle) != BOX:
        return any_below(point_distance(obstacles, obstacle, centre), radius)
    frame, half = frame_at(obstacles, obstacle), half_extents(obstacles, obstacle)
    x, y, z = unrotate(frame, minus(centre, frame[3]))
    beyond = larger(0.0, abs(x) - half[0]), larger(0.0, abs(y) - half[1]), larger(0.0, abs(z) - half[2])
    return any_below(dot(beyond, beyond), radius * radius)


@inline
def _refresh_list(obstacles: Floats, placed: Placed, link: int, centre: Vector, radius: float) -> None:
    """Keep a list of every obstacle that a link's ball can touch in any lane. Most steps leave it as it is."""
    moved = minus(centre, _get(placed.anchors, link))
    if placed.counts[link] < 0 or any_below(np.float32(SKIN**2), dot(moved, moved)):
        count, reach = 0, radius + np.float32(SKIN)
        for obstacle in range(len(obstacles)):
            placed.near[link, count] = obstacle
            is_near = _reaches(obstacles, obstacle, centre, reach)
            count += is_near & (link >= first_link_stopped(kind_of(obstacles, obstacle)))
        placed.counts[link] = count
        _put(placed.anchors, link, centre)


@inline
def _deeper(depth: Real, spheres: Spheres, centres: Floats, link: int, obstacles: Floats, obstacle: int) -> Real:
    """Add the depths of a link's spheres in an obstacle. A box has a loop with no branch on the kind."""
    if kind_of(obstacles, obstacle) == BOX:
        frame, half = frame_at(obstacles, obstacle), half_extents(obstacles, obstacle)
        for sphere in _inside(spheres, link):
            gap = box_distance(half, unrotate(frame, minus(_get(centres, sphere), frame[3])))
            depth += larger(0.0, spheres.radii[sphere] - gap)
    else:
        for sphere in _inside(spheres, link):
            depth += larger(0.0, spheres.radii[sphere] - point_distance(obstacles, obstacle, _get(centres, sphere)))
    return depth


@inline
def obstacle_depth(spheres: Spheres, obstacles: Floats, placed: Placed) -> Real:
    """How deep the spheres reach into at most MAX_OBSTACLES obstacles, summed, m."""
    touched, counts = scratch((LINKS, MAX_OBSTACLES), np.uint8), scratch((LINKS,), np.uint8)
    centres, starts = placed.centres, spheres.starts
    for link in range(1, LINKS):
        _refresh_list(obstacles, placed, link, _get(centres, starts[link]), spheres.radii[starts[link]])
    for link in range(1, LINKS):  # with no branch on a distance, so that the processor can overlap them
        ball, count = starts[link], 0
        for index in range(placed.counts[link]):
            obstacle = touched[link, count] = placed.near[link, index]
            count += _reaches(obstacles, obstacle, _get(centres, ball), spheres.radii[ball])
        counts[link] = count
    depth = like(load(centres, (0, 0, 0)), 0.0)
    for link in range(1, LINKS):
        if counts[link]:
            _place_spheres(spheres, placed.frames, link, centres)
        for index in range(counts[link]):
            depth = _deeper(depth, spheres, centres, link, obstacles, touched[link, index])
    return depth


@inline
def _self_gap(spheres: Spheres, centres: Floats, sphere: int, other: int) -> Real:
    return length(minus(_get(centres, sphere), _get(centres, other))) - spheres.self_radii[other]


@inline
def _touch(spheres: Spheres, centres: Floats, sphere: int, other: int) -> bool:
    apart = minus(_get(centres, sphere), _get(centres, other))
    reach = spheres.self_radii[sphere] + spheres.self_radii[other]
    return any_below(dot(apart, apart), reach * reach)


@inline
def self_depth(spheres: Spheres, placed: Placed) -> Real:
    """How deep the forearm's and the hand's spheres reach into the shoulder's, summed, m."""
    centres, starts, radii = placed.centres, spheres.starts, spheres.self_radii
    depth = like(load(centres, (0, 0, 0)), 0.0)
    for shoulder in range(SHOULDER_LINKS):
        for link in range(FOREARM_LINK, LINKS):
            if _touch(spheres, centres, starts[link], starts[shoulder]):
                _place_spheres(spheres, placed.frames, shoulder, centres)
                _place_spheres(spheres, placed.frames, link, centres)
                for sphere in _inside(spheres, link):
                    if _touch(spheres, centres, sphere, starts[shoulder]):
                        for other in _inside(spheres, shoulder):
                            depth += larger(0.0, radii[sphere] - _self_gap(spheres, centres, sphere, other))
    return depth


@lean
def nearest_gaps(spheres: Spheres, obstacles: Floats, q: Floats, sphere_gaps: Floats, obstacle_gaps: Floats) -> None:
    """Over (7, samples) configurations, lower (2, n, WIDTH) `sphere_gaps` to each centre's distance from the
    obstacles and from the shoulder, and (obstacles, WIDTH) `obstacle_gaps` to each one's from the centres."""
    frames = scratch((FRAME_ROWS, 3, WIDTH), np.float32)
    centres = scratch((MAX_SPHERES, 3, WIDTH), np.float32)
    starts = spheres.starts
    place_base(spheres, frames, centres)
    for sample in range(0, q.shape[1], WIDTH):
        place_links(spheres, q, sample, frames, centres)
        for link in range(LINKS):
            _place_spheres(spheres, frames, link, centres)
        for obstacle in range(len(obstacles)):
            for sphere in range(starts[first_link_stopped(kind_of(obstacles, obstacle))], starts[-1]):
                gap = point_distance(obstacles, obstacle, _get(centres, sphere))
                store(sphere_gaps, (0, sphere, 0), smaller(gap, load(sphere_gaps, (0, sphere, 0))))
                store(obstacle_gaps, (obstacle, 0), smaller(gap, load(obstacle_gaps, (obstacle, 0))))
        for sphere in range(starts[FOREARM_LINK], starts[-1]):
            for shoulder in range(SHOULDER_LINKS):
                for other in _inside(spheres, shoulder):
                    gap = _self_gap(spheres, centres, sphere, other)
                    store(sphere_gaps, (1, sphere, 0), smaller(gap, load(sphere_gaps, (1, sphere, 0))))
