"""The planner's cost terms, on a sphere model of the arm, fused with its kinematics."""

from typing import Any, NamedTuple

import numpy as np

from surehand.kernels.compile import inline, lean, scratch
from surehand.kernels.frames import (
    Frame,
    Vector,
    compose,
    dot,
    frame_at,
    identity,
    length,
    minus,
    next_link,
    place,
    vector_at,
)
from surehand.kernels.lanes import WIDTH, Real, any_below, larger, like, load, smaller, sqrt, store
from surehand.kernels.rollout import Floats, Part, samples_of
from surehand.kernels.shapes import first_link_stopped, kind_of, point_distance
from surehand.messages import JOINTS

TERMS = ("pose", "joints", "obstacles", "self_collision", "limits", "smoothness", "stopping", "uncertainty")
TERM_COUNT = len(TERMS)
POSE, JOINT_DISTANCE, OBSTACLES, SELF_COLLISION, LIMITS, SMOOTHNESS, STOPPING, UNCERTAINTY = range(TERM_COUNT)

TURN_WEIGHT = 0.2  # m that count as much as a radian
SHOULDER_LINKS, FOREARM_LINK = 3, 5  # the links before the first can meet those from the second on
MAX_SPHERES = 64


class Spheres(NamedTuple):
    """Each link's spheres. The first of each link is a ball around the others, to skip what is far."""

    chain: Floats
    centres: Floats  # (n, 3), in the link's frame
    starts: Any  # (9,): each link's first sphere, and the end
    radii: Floats  # (n,) against obstacles
    self_radii: Floats  # (n,) against the arm itself


class Problem(NamedTuple):
    spheres: Spheres
    obstacles: Floats
    bounds: Floats  # (2, 7) joint positions
    acceleration: Floats  # (7,)
    period: float
    ramp: Floats  # (7,) the velocity before the first action
    reference: Floats  # (steps, 7) joint positions
    poses: Floats  # (steps, 3, 4) of the TCP
    weights: Floats  # one for each of TERMS


@inline
def _centre(centres: Floats, sphere: int) -> Vector:
    return load(centres, (sphere, 0, 0)), load(centres, (sphere, 1, 0)), load(centres, (sphere, 2, 0))


@inline
def place_spheres(spheres: Spheres, q: Floats, sample: int, centres: Floats) -> Frame:
    """Fill (n, 3, WIDTH) centres for the configurations at q[:, sample:], and return the TCP's frame."""
    frame = identity(load(q, (0, sample)))
    for link in range(JOINTS + 1):
        if link:
            frame = next_link(frame, spheres.chain, link - 1, load(q, (link - 1, sample)))
        for sphere in range(spheres.starts[link], spheres.starts[link + 1]):
            x, y, z = place(frame, vector_at(spheres.centres, sphere))
            store(centres, (sphere, 0, 0), x)
            store(centres, (sphere, 1, 0), y)
            store(centres, (sphere, 2, 0), z)
    return compose(frame, frame_at(spheres.chain, JOINTS))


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
def obstacle_cost(spheres: Spheres, obstacles: Floats, centres: Floats) -> Real:
    """How deep the spheres reach into the obstacles, summed, m."""
    depth, starts = like(load(centres, (0, 0, 0)), 0.0), spheres.starts
    for obstacle in range(len(obstacles)):
        for link in range(first_link_stopped(kind_of(obstacles, obstacle)), JOINTS + 1):
            ball = starts[link]
            if any_below(point_distance(obstacles, obstacle, _centre(centres, ball)), spheres.radii[ball]):
                for sphere in range(ball + 1, starts[link + 1]):
                    gap = point_distance(obstacles, obstacle, _centre(centres, sphere))
                    depth += larger(0.0, spheres.radii[sphere] - gap)
    return depth


@inline
def _self_gap(spheres: Spheres, centres: Floats, sphere: int, other: int) -> Real:
    return length(minus(_centre(centres, sphere), _centre(centres, other))) - spheres.self_radii[other]


@inline
def self_collision_cost(spheres: Spheres, centres: Floats) -> Real:
    """How deep the forearm's and the hand's spheres reach into the shoulder's, summed, m."""
    depth, starts, radii = like(load(centres, (0, 0, 0)), 0.0), spheres.starts, spheres.self_radii
    for shoulder in range(SHOULDER_LINKS):
        for link in range(FOREARM_LINK, JOINTS + 1):
            if any_below(_self_gap(spheres, centres, starts[link], starts[shoulder]), radii[starts[link]]):
                for sphere in range(starts[link] + 1, starts[link + 1]):
                    for other in range(starts[shoulder] + 1, starts[shoulder + 1]):
                        depth += larger(0.0, radii[sphere] - _self_gap(spheres, centres, sphere, other))
    return depth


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
def stopping_cost(problem: Problem, state: Floats, sample: int, centres: Floats, tail: Floats) -> Real:
    """Collisions and limits, halfway along and at the end of a straight stop from a plan's last state."""
    duration = total = like(load(state, (0, sample)), 0.0)
    for joint in range(JOINTS):
        duration = larger(duration, abs(load(state, (JOINTS + joint, sample))) / problem.acceleration[joint])
    for share in (0.25, 0.5):
        for joint in range(JOINTS):
            travel = load(state, (JOINTS + joint, sample)) * duration * share
            store(tail, (joint, 0), load(state, (joint, sample)) + travel)
        place_spheres(problem.spheres, tail, 0, centres)
        total += obstacle_cost(problem.spheres, problem.obstacles, centres)
        total += self_collision_cost(problem.spheres, centres) + limit_cost(problem.bounds, tail, 0)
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


# Every term belongs to one of the next three functions, which add to unweighted (TERMS, WIDTH) totals.
# The CPU calls them in a loop, and a GPU gives each call a thread.


@inline
def add_step_terms(problem: Problem, states: Floats, particle: int, step: int, sample: int, totals: Floats) -> None:
    """One state's share of the means over the steps and the particles."""
    centres = scratch((MAX_SPHERES, 3, WIDTH), np.float32)
    q, weights, spheres = states[particle, step], problem.weights, problem.spheres
    share = 1 / (states.shape[0] * states.shape[1])
    _add(totals, POSE, pose_cost(place_spheres(spheres, q, sample, centres), frame_at(problem.poses, step)) * share)
    if weights[JOINT_DISTANCE]:
        _add(totals, JOINT_DISTANCE, joint_cost(q, sample, problem.reference[step]) * share)
    if weights[OBSTACLES]:
        _add(totals, OBSTACLES, obstacle_cost(spheres, problem.obstacles, centres) * share)
    if weights[SELF_COLLISION]:
        _add(totals, SELF_COLLISION, self_collision_cost(spheres, centres) * share)
    if weights[LIMITS]:
        _add(totals, LIMITS, limit_cost(problem.bounds, q, sample) * share)


@inline
def add_particle_terms(problem: Problem, states: Floats, particle: int, sample: int, totals: Floats) -> None:
    """One particle's share of the means over the particles."""
    centres = scratch((MAX_SPHERES, 3, WIDTH), np.float32)
    tail = scratch((JOINTS, WIDTH), np.float32)
    if problem.weights[STOPPING]:
        last = states[particle, states.shape[1] - 1]
        _add(totals, STOPPING, stopping_cost(problem, last, sample, centres, tail) * (1 / len(states)))


@inline
def add_plan_terms(problem: Problem, states: Floats, actions: Floats, sample: int, totals: Floats) -> None:
    """The terms of a whole plan."""
    if problem.weights[SMOOTHNESS]:
        _add(totals, SMOOTHNESS, smoothness_cost(problem, actions, sample))
    if problem.weights[UNCERTAINTY]:
        _add(totals, UNCERTAINTY, uncertainty_cost(states, sample))


@lean
def cost_terms(problem: Problem, states: Floats, actions: Floats, terms: Floats, part: Part) -> None:
    """Fill the weighted (TERMS, samples) costs of a part of (particles, steps, state, samples) rollouts.

    Terms along the path are means over the steps and the particles. A term with no weight is skipped.
    """
    totals = scratch((TERM_COUNT, WIDTH), np.float32)
    particles, steps, _, samples = states.shape
    for sample in samples_of(part, samples):
        for term in range(TERM_COUNT):
            store(totals, (term, 0), 0.0)
        for particle in range(particles):
            for step in range(steps):
                add_step_terms(problem, states, particle, step, sample, totals)
            add_particle_terms(problem, states, particle, sample, totals)
        add_plan_terms(problem, states, actions, sample, totals)
        for term in range(TERM_COUNT):
            store(terms, (term, sample), load(totals, (term, 0)) * problem.weights[term])


@lean
def nearest_gaps(spheres: Spheres, obstacles: Floats, q: Floats, sphere_gaps: Floats, obstacle_gaps: Floats) -> None:
    """Over (7, samples) configurations, lower (2, n, WIDTH) `sphere_gaps` to each centre's distance from the
    obstacles and from the shoulder, and (obstacles, WIDTH) `obstacle_gaps` to each one's from the centres."""
    centres = scratch((MAX_SPHERES, 3, WIDTH), np.float32)
    starts = spheres.starts
    for sample in range(0, q.shape[1], WIDTH):
        place_spheres(spheres, q, sample, centres)
        for obstacle in range(len(obstacles)):
            for sphere in range(starts[first_link_stopped(kind_of(obstacles, obstacle))], starts[-1]):
                gap = point_distance(obstacles, obstacle, _centre(centres, sphere))
                store(sphere_gaps, (0, sphere, 0), smaller(gap, load(sphere_gaps, (0, sphere, 0))))
                store(obstacle_gaps, (obstacle, 0), smaller(gap, load(obstacle_gaps, (obstacle, 0))))
        for sphere in range(starts[FOREARM_LINK], starts[-1]):
            for shoulder in range(SHOULDER_LINKS):
                for other in range(starts[shoulder] + 1, starts[shoulder + 1]):
                    gap = _self_gap(spheres, centres, sphere, other)
                    store(sphere_gaps, (1, sphere, 0), smaller(gap, load(sphere_gaps, (1, sphere, 0))))


@lean
def make_feasible(actions: Floats, ramp: Floats, speed_cap: Floats, largest_change: Floats) -> None:
    """Scale (steps, 7, samples) actions in place, keeping their direction, to a speed cap and then to a
    largest change from the one before, which at first is `ramp`."""
    previous = scratch((JOINTS, WIDTH), np.float32)
    for sample in range(0, actions.shape[2], WIDTH):
        for joint in range(JOINTS):
            store(previous, (joint, 0), ramp[joint])
        for step in range(len(actions)):
            overspeed = overstep = like(load(previous, (0, 0)), 1.0)
            for joint in range(JOINTS):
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
                store(previous, (joint, 0), action)
