"""The planner's cost terms, on a sphere model of the arm, fused with its kinematics."""

from typing import NamedTuple

import numpy as np

from surehand.kernels.compile import inline, lean, scratch
from surehand.kernels.frames import (
    Frame,
    dot,
    frame_at,
    length,
    minus,
)
from surehand.kernels.lanes import WIDTH, Floats, Real, larger, like, load, sqrt, store
from surehand.kernels.rollout import Part, samples_of
from surehand.kernels.spheres import (
    FRAME_ROWS,
    LINKS,
    MAX_OBSTACLES,
    MAX_SPHERES,
    Placed,
    Spheres,
    obstacle_depth,
    place_links,
    prepare,
    self_depth,
)
from surehand.messages import JOINTS

TERMS = ("pose", "joints", "obstacles", "self_collision", "limits", "smoothness", "stopping", "uncertainty")
TERM_COUNT = len(TERMS)
POSE, JOINT_DISTANCE, OBSTACLES, SELF_COLLISION, LIMITS, SMOOTHNESS, STOPPING, UNCERTAINTY = range(TERM_COUNT)

TURN_WEIGHT = 0.2  # m that count as much as a radian
FURTHER_ROWS = 2  # of `weighted_terms`, after the steps

Span = tuple[int, int]  # the first, and the end


class Problem(NamedTuple):
    spheres: Spheres
    obstacles: Floats  # at most MAX_OBSTACLES
    bounds: Floats  # (2, 7) joint positions
    acceleration: Floats  # (7,)
    period: float
    ramp: Floats  # (7,) the velocity before the first action
    reference: Floats  # (steps, 7) joint positions
    poses: Floats  # (steps, 3, 4) of the TCP
    weights: Floats  # one for each of TERMS


@inline
def pose_cost(tcp: Frame, target: Frame) -> Real:
    """The TCP's distance from a pose, plus its turn from it, in m."""
    x, y, z = minus(tcp[0], target[0]), minus(tcp[1], target[1]), minus(tcp[2], target[2])
    return length(minus(tcp[3], target[3])) + TURN_WEIGHT * sqrt(0.5 * (dot(x, x) + dot(y, y) + dot(z, z)))


@inline
def joint_cost(q: Floats, sample: int, reference: Floats) -> Real:
    """The distance from a configuration, rad."""
    total = like(load(q, (0, sample)), 0.0)
    for joint in range(JOINTS):
        error = load(q, (joint, sample)) - reference[joint]
        total += error * error
    return sqrt(total)


@inline
def limit_cost(bounds: Floats, q: Floats, sample: int) -> Real:
    """How far the joints are beyond their bounds, summed, rad."""
    excess = like(load(q, (0, sample)), 0.0)
    for joint in range(JOINTS):
        angle = load(q, (joint, sample))
        excess += larger(0.0, larger(bounds[0, joint] - angle, angle - bounds[1, joint]))
    return excess


@inline
def smoothness_cost(problem: Problem, actions: Floats, sample: int) -> Real:
    """The mean squared share of the acceleration limits in use."""
    total = like(load(actions, (0, 0, sample)), 0.0)
    for joint in range(JOINTS):
        previous, scale = like(total, problem.ramp[joint]), 1 / (problem.acceleration[joint] * problem.period)
        for step in range(len(actions)):
            action = load(actions, (step, joint, sample))
            share = (action - previous) * scale
            total += share * share
            previous = action
    return total * (1 / (JOINTS * len(actions)))


@inline
def stopping_cost(problem: Problem, state: Floats, sample: int, placed: Placed) -> Real:
    """Collisions and limits, halfway along and at the end of a straight stop from a plan's last state."""
    tail = scratch((JOINTS, WIDTH), np.float32)
    duration = total = like(load(state, (0, sample)), 0.0)
    for joint in range(JOINTS):
        duration = larger(duration, abs(load(state, (JOINTS + joint, sample))) / problem.acceleration[joint])
    for share in (0.25, 0.5):
        for joint in range(JOINTS):
            travel = load(state, (JOINTS + joint, sample)) * duration * share
            store(tail, (joint, 0), load(state, (joint, sample)) + travel)
        place_links(problem.spheres, tail, 0, placed.frames, placed.centres)
        total += obstacle_depth(problem.spheres, problem.obstacles, placed)
        total += self_depth(problem.spheres, placed) + limit_cost(problem.bounds, tail, 0)
    return 0.5 * total


@inline
def uncertainty_cost(states: Floats, sample: int) -> Real:
    """The spread of the particles' last positions, rad."""
    total, last = like(load(states, (0, 0, 0, sample)), 0.0), states.shape[1] - 1
    for joint in range(JOINTS):
        mean = like(total, 0.0)
        for particle in range(len(states)):
            mean += load(states, (particle, last, joint, sample)) * (1 / len(states))
        for particle in range(len(states)):
            deviation = load(states, (particle, last, joint, sample)) - mean
            total += deviation * deviation
    return sqrt(total * (1 / len(states)))


@inline
def _add(totals: Floats, term: int, value: Real) -> None:
    store(totals, (term, 0), load(totals, (term, 0)) + value)


@inline
def _add_step_terms(problem: Problem, q: Floats, step: int, sample: int, placed: Placed, totals: Floats) -> None:
    weights, spheres = problem.weights, problem.spheres
    tcp = place_links(spheres, q, sample, placed.frames, placed.centres)
    _add(totals, POSE, pose_cost(tcp, frame_at(problem.poses, step)))
    if weights[JOINT_DISTANCE]:
        _add(totals, JOINT_DISTANCE, joint_cost(q, sample, problem.reference[step]))
    if weights[OBSTACLES]:
        _add(totals, OBSTACLES, obstacle_depth(spheres, problem.obstacles, placed))
    if weights[SELF_COLLISION]:
        _add(totals, SELF_COLLISION, self_depth(spheres, placed))
    if weights[LIMITS]:
        _add(totals, LIMITS, limit_cost(problem.bounds, q, sample))


@inline
def weighted_terms(problem: Problem, states: Floats, actions: Floats, sample: int, rows: Span, totals: Floats) -> None:
    """Fill (TERMS, WIDTH) totals with the share of the costs that falls to some rows.

    There is a row for each step, then one for the stop and one for the whole plan. The CPU takes them all at once,
    and a GPU gives each row a thread.
    """
    placed = Placed(
        scratch((FRAME_ROWS, 3, WIDTH), np.float32),
        scratch((MAX_SPHERES, 3, WIDTH), np.float32),
        scratch((LINKS, 3, WIDTH), np.float32),
        scratch((LINKS, MAX_OBSTACLES), np.uint8),
        scratch((LINKS,), np.int8),
    )
    prepare(problem.spheres, placed)
    count, steps, weights = states.shape[0], states.shape[1], problem.weights
    for term in range(TERM_COUNT):
        store(totals, (term, 0), 0.0)
    for row in range(rows[0], rows[1]):
        for particle in range(count):  # they lie close together, and so share the lists
            if row < steps:
                _add_step_terms(problem, states[particle, row], row, sample, placed, totals)
            elif row == steps and weights[STOPPING]:
                _add(totals, STOPPING, stopping_cost(problem, states[particle, steps - 1], sample, placed))
            elif row > steps and particle == 0:
                if weights[SMOOTHNESS]:
                    _add(totals, SMOOTHNESS, smoothness_cost(problem, actions, sample))
                if weights[UNCERTAINTY]:
                    _add(totals, UNCERTAINTY, uncertainty_cost(states, sample))
    for term in range(TERM_COUNT):
        added = count * steps if term <= LIMITS else count if term == STOPPING else 1
        store(totals, (term, 0), load(totals, (term, 0)) * (weights[term] / np.float32(added)))


@lean
def cost_terms(problem: Problem, states: Floats, actions: Floats, terms: Floats, part: Part) -> None:
    """Fill the weighted (TERMS, samples) costs of a part of (particles, steps, state, samples) rollouts.

    Terms along the path are means over the steps and the particles. A term with no weight is skipped.
    """
    totals = scratch((TERM_COUNT, WIDTH), np.float32)
    _, steps, _, samples = states.shape
    for sample in samples_of(part, samples):
        weighted_terms(problem, states, actions, sample, (0, steps + FURTHER_ROWS), totals)
        for term in range(TERM_COUNT):
            store(terms, (term, sample), load(totals, (term, 0)))


@lean
def make_feasible(actions: Floats, ramp: Floats, speed_cap: Floats, largest_change: Floats) -> None:
    """Scale (steps, 7, samples) actions in place, keeping their direction, to a speed cap and then to a
    largest change from the one before, which at first is `ramp`."""
    previous = scratch((JOINTS, WIDTH), np.float32)
    for step in range(len(actions)):  # outermost, as a step must wait for the one before
        for sample in range(0, actions.shape[2], WIDTH):
            overspeed = overstep = one = like(load(actions, (step, 0, sample)), 1.0)
            for joint in range(JOINTS):
                before = load(actions, (step - 1, joint, sample)) if step else like(one, ramp[joint])
                store(previous, (joint, 0), before)
                overspeed = larger(overspeed, abs(load(actions, (step, joint, sample))) * (1 / speed_cap[joint]))
            slowed = 1.0 / overspeed
            for joint in range(JOINTS):
                change = load(actions, (step, joint, sample)) * slowed - load(previous, (joint, 0))
                overstep = larger(overstep, abs(change) * (1 / largest_change[joint]))
            eased = 1.0 / overstep
            for joint in range(JOINTS):
                before = load(previous, (joint, 0))
                action = before + (load(actions, (step, joint, sample)) * slowed - before) * eased
                store(actions, (step, joint, sample), action)
