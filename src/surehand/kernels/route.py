"""Collision-free joint-space routes: RRT-Connect to many goals, then shortening, widening and rounding."""

from typing import Any

import numpy as np

from surehand.kernels.clearance import Room, Space, joint_distance, room_at, sweep, tightest
from surehand.kernels.compile import inline, kernel, lean, scratch
from surehand.kernels.kinematics import level
from surehand.messages import JOINTS, Array

SHORTEST_STEP, LONGEST_STEP = 0.04, 1.6  # rad
PROBE_SPACING = 0.15  # rad
SHORTCUTS = 120
LONGEST_BLEND = 0.8  # rad
BLEND_POINTS = 13
WIDENINGS, WIDENING_SPACING, WIDENING_STEP, GRADIENT_STEP = 24, 0.07, 0.02, 0.004  # and rad


@inline
def _blend(a: Array, b: Array, share: float, out: Array) -> None:
    for joint in range(JOINTS):
        out[joint] = a[joint] + share * (b[joint] - a[joint])


@lean
def line_is_clear(space: Space, room: Room, a: Array, b: Array) -> bool:
    ends, radii = scratch((2, 7), np.float64), scratch((2, 7), np.float64)
    radii[:] = 0.0
    probes = int(joint_distance(a, b) / PROBE_SPACING) + 1
    for probe in range(probes):  # a few points find most collisions sooner than the sweep
        _blend(a, b, (probe * 0.618 + 1e-9) % 1 if probe else 1.0, ends[0])
        if tightest(space, ends[0], radii[0], room_at(room, ends[0]), 0.0, ends[0, :0])[1] >= 0:
            return False
    _blend(a, b, 0.0, ends[0])
    _blend(a, b, 1.0, ends[1])
    return sweep(space, ends, radii, room)[1] < 0


@inline
def _nearest(nodes: Array, count: int, q: Array) -> int:
    best, least = 0, np.inf
    for node in range(count):
        distance = joint_distance(nodes[node], q)
        if distance < least:
            best, least = node, distance
    return best


@inline
def _grow(space: Space, room: Room, nodes: Array, parents: Any, count: int, parent: int, q: Array, step: float) -> bool:
    """Try to add node `count`, up to a step from a parent towards q."""
    _blend(nodes[parent], q, min(1.0, step / max(joint_distance(nodes[parent], q), 1e-12)), nodes[count])
    parents[count] = parent
    if len(space.upright):
        level(space.chain, space.upright, nodes[count])
        if joint_distance(nodes[count], q) > joint_distance(nodes[parent], q) - 1e-3:
            return False
    return line_is_clear(space, room, nodes[parent], nodes[count])


@kernel
def connect(space: Space, room: Room, start: Array, goals: Array, tries: int, seed: int, halt: Any) -> Array:
    """An (n, 7) path from the start to one of the goals, or an empty one. A non-zero halt[0] ends the search."""
    np.random.seed(seed)
    capacity = 2 * tries + len(goals) + 64
    nodes, parents = np.empty((2, capacity, JOINTS)), np.full((2, capacity), -1)
    counts, q = np.array([1, len(goals)]), np.empty(JOINTS)
    _blend(start, start, 0.0, nodes[0, 0])
    for goal in range(len(goals)):
        _blend(goals[goal], goals[goal], 0.0, nodes[1, goal])
    for attempt in range(tries):
        if halt[0] or counts.max() >= capacity:
            break
        # The smaller tree is the one in the narrower place, so it gets most of the tries.
        tree = attempt // 4 % 2 if attempt % 4 == 0 else int(counts[1] - len(goals) < counts[0])
        other, around = 1 - tree, np.random.randint(0, counts[tree])
        step = SHORTEST_STEP * (LONGEST_STEP / SHORTEST_STEP) ** np.random.random()
        local = np.random.random() < 0.5
        for joint in range(JOINTS):
            low, high = space.bounds[0, joint], space.bounds[1, joint]
            near = nodes[tree, around, joint] + step * 0.5 * np.random.standard_normal()
            q[joint] = min(max(near, low), high) if local else low + (high - low) * np.random.random()
        parent = _nearest(nodes[tree], counts[tree], q)
        if not _grow(space, room, nodes[tree], parents[tree], counts[tree], parent, q, step):
            continue
        target = nodes[tree, counts[tree]]
        counts[tree] += 1
        parent = _nearest(nodes[other], counts[other], target)
        stride = 0.25 if len(space.upright) else 0.5
        while counts[other] < capacity and _grow(
            space, room, nodes[other], parents[other], counts[other], parent, target, stride
        ):
            parent = counts[other]
            counts[other] += 1
            if joint_distance(nodes[other, parent], target) < 1e-9:
                return _trace(nodes, parents, counts)
    return np.empty((0, JOINTS))


@kernel
def _trace(nodes: Array, parents: Any, counts: Any) -> Array:
    """The path through the two trees' newest nodes, which coincide."""
    capacity = nodes.shape[1]
    path, ends = np.empty((2 * capacity + 1, JOINTS)), np.zeros(2, np.int64)
    for tree in range(2):
        node, row = counts[tree] - 1, capacity
        while node >= 0:
            _blend(nodes[tree, node], nodes[tree, node], 0.0, path[row])
            node, ends[tree], row = parents[tree, node], row, row + 2 * tree - 1
    return path[ends[0] : ends[1] + 1].copy()


@kernel
def arc_lengths(path: Array) -> Array:
    lengths = np.zeros(len(path))
    for row in range(1, len(path)):
        lengths[row] = lengths[row - 1] + joint_distance(path[row - 1], path[row])
    return lengths


@inline
def point_at(path: Array, lengths: Array, along: float, out: Array) -> int:
    """Write the point at an arc length, and return its segment."""
    segment, end = 0, len(path) - 1
    while end - segment > 1:
        middle = (segment + end) // 2
        segment, end = (middle, end) if lengths[middle] <= along else (segment, middle)
    share = (along - lengths[segment]) / max(lengths[segment + 1] - lengths[segment], 1e-12)
    _blend(path[segment], path[segment + 1], min(max(share, 0.0), 1.0), out)
    return segment


@kernel
def _is_clear(space: Space, room: Room, path: Array) -> bool:
    row = 1
    while row < len(path) and line_is_clear(space, room, path[row - 1], path[row]):
        row += 1
    return row == len(path)


@kernel
def _without_needless_corners(space: Space, room: Room, path: Array) -> Array:
    kept, row = np.zeros(len(path), np.bool_), 0
    while row < len(path) - 1:
        kept[row], ahead = True, len(path) - 1
        while ahead > row + 1 and not line_is_clear(space, room, path[row], path[ahead]):
            ahead -= 1
        row = ahead
    kept[-1] = True
    return path[kept]


@kernel
def shorten(space: Space, room: Room, path: Array, seed: int) -> Array:
    """Replace random stretches by straight lines: in every joint, or in one alone."""
    np.random.seed(seed)
    path = _without_needless_corners(space, room, path)
    for attempt in range(SHORTCUTS):
        lengths, ends = arc_lengths(path), np.empty((2, JOINTS))
        a, b = lengths[-1] * np.random.random(), lengths[-1] * np.random.random()
        first, last = point_at(path, lengths, min(a, b), ends[0]), point_at(path, lengths, max(a, b), ends[1])
        if first == last:
            continue
        stretch = ends
        if attempt % 2:
            stretch = np.concatenate((ends[:1], path[first + 1 : last + 1], ends[1:]))
            along, joint = arc_lengths(stretch), np.random.randint(0, JOINTS)
            for row in range(len(stretch)):
                stretch[row, joint] = ends[0, joint] + along[row] / along[-1] * (ends[1, joint] - ends[0, joint])
        if arc_lengths(stretch)[-1] < abs(a - b) - 0.01 and _is_clear(space, room, stretch):
            path = np.concatenate((path[: first + 1], stretch, path[last + 1 :]))
    return _without_needless_corners(space, room, path)


@kernel
def widen(space: Space, room: Room, path: Array, wanted: float) -> Array:
    """Relax a path like an elastic band that obstacles push on, until it has `wanted` m of slack where it can.

    A short path grazes every corner, and the arm may only crawl past what it grazes.
    """
    lengths, still = arc_lengths(path), np.zeros(JOINTS)
    band = np.empty((int(lengths[-1] / WIDENING_SPACING) + 2, JOINTS))
    for row in range(len(band)):
        point_at(path, lengths, lengths[-1] * row / (len(band) - 1), band[row])
    slacks = np.array([tightest(space, point, still, 0.0, wanted, still[:0])[0] for point in band])
    gradient = np.empty(JOINTS)
    for sweep_number in range(WIDENINGS):
        for row in range(1, len(band) - 1):
            moved = 0.5 * band[row] + 0.25 * (band[row - 1] + band[row + 1])
            slack = tightest(space, moved, still, 0.0, wanted, still[:0])[0]
            if slack < wanted:
                for joint in range(JOINTS):
                    probe, step = moved.copy(), GRADIENT_STEP * (1 - 2 * ((sweep_number + row) % 2))
                    probe[joint] += step
                    gradient[joint] = (tightest(space, probe, still, 0.0, 2 * wanted, still[:0])[0] - slack) / step
                along = (band[row + 1] - band[row - 1]) / max(joint_distance(band[row + 1], band[row - 1]), 1e-12)
                gradient -= along * (along * gradient).sum()  # sliding along the path would only thin it out
                moved += gradient * (WIDENING_STEP * np.random.random() / max(joint_distance(gradient, still), 1e-6))
                slack = tightest(space, moved, still, 0.0, wanted, still[:0])[0]
            if slack >= slacks[row] and _is_clear(space, room, np.stack((band[row - 1], moved, band[row + 1]))):
                slacks[row] = slack
                _blend(moved, moved, 0.0, band[row])
    return band if _is_clear(space, room, band) else path


@kernel
def round_corners(space: Space, room: Room, path: Array) -> Array:
    """Replace each corner by the widest clear parabola."""
    rounded, arc, ends = path[:1].copy(), np.empty((BLEND_POINTS, JOINTS)), np.empty((2, JOINTS))
    for row in range(1, len(path) - 1):
        before, after = joint_distance(path[row - 1], path[row]), joint_distance(path[row], path[row + 1])
        reach, corner = min(0.49 * before, 0.49 * after, LONGEST_BLEND), path[row : row + 1].copy()
        while reach > 0.004:
            for point in range(BLEND_POINTS):
                share = point / (BLEND_POINTS - 1)
                _blend(path[row], path[row - 1], (1 - share) * reach / before, ends[0])
                _blend(path[row], path[row + 1], share * reach / after, ends[1])
                _blend(ends[0], ends[1], share, arc[point])
            if _is_clear(space, room, arc):
                corner = arc
                break
            reach *= 0.6
        rounded = np.concatenate((rounded, corner))
    return np.concatenate((rounded, path[-1:]))
