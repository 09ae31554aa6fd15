"""How fast a route may be taken, and the commands that take it."""

import math
from typing import NamedTuple

import numpy as np

from surehand.kernels.actuator import Actuator, advance, ramp_duration
from surehand.kernels.clearance import Room, Space, joint_distance, sweep
from surehand.kernels.compile import inline, kernel
from surehand.kernels.envelope import Braking, envelope, hand_share, worst_speed
from surehand.kernels.limits import Limits
from surehand.kernels.route import point_at
from surehand.messages import JOINTS, Array

SETTLING_TIME = 0.09  # s: the time constant of the last millimetres, long enough to bear extra delay
CORNER_TIME = 0.025  # s
CRAWL = 0.02  # rad/s
LOOK_AHEAD = 0.25  # rad of route in which the arm is looked for
# Shares of the acceleration that the actuator is given: for any change, for planned braking and for curves.
CHANGE_SHARE, BRAKING_SHARE, CURVE_SHARE = 0.9, 0.65, 0.45
HAND_SHARE = 0.88  # of the hand's speed limits


class Route(NamedTuple):
    points: Array  # (n, 7), n ≥ 2
    lengths: Array  # (n,) rad along the route
    speeds: Array  # (n,) the highest speed along it, rad/s


@inline
def _direction(a: Array, b: Array, out: Array) -> float:
    distance = joint_distance(a, b)
    for joint in range(JOINTS):
        out[joint] = (b[joint] - a[joint]) / max(distance, 1e-12)
    return distance


@inline
def reach(direction: Array, limit: Array) -> float:
    """The largest multiple of a direction that stays inside ± limit."""
    share = 1e-12
    for joint in range(JOINTS):
        share = max(share, abs(direction[joint]) / limit[joint])
    return 1 / share


@inline
def approach_speed(distance: float, acceleration: float) -> float:
    """The speed from which to brake evenly over a distance, and ease into its end."""
    ease = BRAKING_SHARE * acceleration * SETTLING_TIME
    return math.sqrt(2 * BRAKING_SHARE * acceleration * distance + ease * ease) - ease


@kernel
def speed_profile(space: Space, limits: Limits, braking: Braking, cap: Array, doubt: Array, points: Array) -> Array:
    """The speed at each point that its curve allows, and from which a straight stop keeps every margin."""
    acceleration, count = braking.actuator.acceleration, len(points)
    speeds, ahead, behind = np.empty(count), np.empty(JOINTS), np.empty(JOINTS)
    state, no_room = np.empty((3, JOINTS)), Room(0.0, 0.0, np.empty((0, JOINTS + 1)))
    speeds[-1] = CRAWL
    for row in range(count - 2, -1, -1):
        step = _direction(points[row], points[row + 1], ahead)
        braked = math.sqrt(speeds[row + 1] ** 2 + 2 * BRAKING_SHARE * reach(ahead, acceleration) * step)
        speed = min(
            braked, reach(ahead, cap), HAND_SHARE / max(hand_share(limits, space.chain, points[row], ahead), 1e-9)
        )
        if row:
            back = _direction(points[row - 1], points[row], behind)
            turn = reach(ahead - behind, acceleration)  # a sharp corner must be turned within CORNER_TIME
            speed = min(speed, math.sqrt(CURVE_SHARE * turn * 0.5 * (step + back)), turn * CORNER_TIME)
        while speed > CRAWL:
            velocity = ahead * speed
            for joint in range(JOINTS):
                state[0, joint], state[1, joint], state[2, joint] = points[row, joint], velocity[joint], velocity[joint]
            path, velocities, radii = envelope(braking, state, velocity, velocity, doubt)
            radii *= 1.5  # leaves the arm room to change its speed
            within_limits = worst_speed(limits, space.chain, path, velocities, radii)[0] >= 0
            if within_limits and sweep(space, path, radii, no_room)[1] < 0:
                break
            speed *= 0.85
        speeds[row] = max(speed, CRAWL)
    return speeds


@inline
def _project(route: Route, q: Array, progress: float, scratch: Array) -> float:
    """The arc length of the point nearest q, from `progress` on."""
    points, lengths = route.points, route.lengths
    best, least = progress, np.inf
    for segment in range(point_at(points, lengths, progress, scratch), len(points) - 1):
        if lengths[segment] > progress + LOOK_AHEAD:
            break
        step, along = _direction(points[segment], points[segment + 1], scratch), 0.0
        for joint in range(JOINTS):
            along += (q[joint] - points[segment, joint]) * scratch[joint]
        along = min(max(along, progress - lengths[segment], 0.0), step)
        miss = 0.0
        for joint in range(JOINTS):
            miss += (points[segment, joint] + along * scratch[joint] - q[joint]) ** 2
        if miss <= least:
            best, least = lengths[segment] + along, miss
    return best


@inline
def _speed_at(route: Route, along: float, scratch: Array) -> float:
    row, lengths = point_at(route.points, route.lengths, along, scratch), route.lengths
    share = min(max((along - lengths[row]) / max(lengths[row + 1] - lengths[row], 1e-12), 0.0), 1.0)
    return math.sqrt((1 - share) * route.speeds[row] ** 2 + share * route.speeds[row + 1] ** 2)


@inline
def limit_command(
    actuator: Actuator, limits: Limits, chain: Array, cap: Array, q: Array, ramp: Array, command: Array
) -> None:
    """Scale a command in place to the speed cap and the hand's limits, then to one tick's change from `ramp`."""
    scale = min(1.0, reach(command, cap), HAND_SHARE / max(hand_share(limits, chain, q, command), 1e-9))
    for joint in range(JOINTS):
        command[joint] *= scale
    share = CHANGE_SHARE * actuator.period / max(ramp_duration(ramp, command, actuator.acceleration), 1e-12)
    if share < 1:
        for joint in range(JOINTS):
            command[joint] = ramp[joint] + share * (command[joint] - ramp[joint])


@kernel
def follow(
    route: Route,
    progress: float,
    actuator: Actuator,
    limits: Limits,
    chain: Array,
    cap: Array,
    state: Array,
    steps: int,
) -> tuple[Array, Array, float]:
    """Follow a route from a (3, 7) state under the physics prior.

    Returns the (steps, 7) commands, the positions after each, and the present progress along the route, rad.
    """
    acceleration, period, lag = actuator
    commands, positions = np.empty((steps, JOINTS)), np.empty((steps, JOINTS))
    here, there, tangent, back = np.empty(JOINTS), np.empty(JOINTS), np.empty(JOINTS), np.empty(JOINTS)
    q, ramp, rest = state[0] + 0.5 * lag * (state[1] + state[2]), state[2].copy(), np.zeros(JOINTS)
    along = progress
    for step in range(steps):
        along = _project(route, q, along, here)
        progress = along if step == 0 else progress
        stride = joint_distance(ramp, rest) * period
        allowed = _speed_at(route, along + 1.5 * stride, here)
        first = point_at(route.points, route.lengths, along, here)
        last = point_at(route.points, route.lengths, along + max(2 * stride, 1e-3), there)
        for passed in range(first + 1, last + 1):
            allowed = min(allowed, route.speeds[passed])
        _direction(here, there, tangent)
        remaining = max(route.lengths[-1] - along - stride, 0.5 * (route.lengths[-1] - along), 0.0)
        speed = min(allowed, approach_speed(remaining, min(reach(tangent, acceleration), 1e3)), reach(tangent, cap))
        stray = _direction(q, here, back)
        correction = approach_speed(stray, min(reach(back, acceleration), 1e3))
        for joint in range(JOINTS):
            commands[step, joint] = speed * tangent[joint] + correction * back[joint]
        limit_command(actuator, limits, chain, cap, q, ramp, commands[step])
        advance(q, ramp, commands[step], acceleration, period)
        for joint in range(JOINTS):
            positions[step, joint] = q[joint] - lag * ramp[joint]
    return commands, positions, progress


@kernel
def track(
    table: Array, actuator: Actuator, limits: Limits, chain: Array, cap: Array, state: Array
) -> tuple[Array, Array]:
    """Track (steps + 1, 7) positions, a tick apart, from a (3, 7) state at the first one's time.

    Returns the (steps, 7) commands and the positions after each, under the physics prior.
    """
    (acceleration, period, lag), steps = actuator, len(table) - 1
    commands, positions, back = np.empty((steps, JOINTS)), np.empty((steps, JOINTS)), np.empty(JOINTS)
    q, ramp, arm = state[0] + 0.5 * lag * (state[1] + state[2]), state[2].copy(), state[0]
    for step in range(steps):
        stray = _direction(arm, table[step], back)
        correction = approach_speed(stray, min(reach(back, acceleration), 1e3))
        for joint in range(JOINTS):
            # The ramp reaches a command late in its tick, so the command looks a little further ahead.
            now = table[step + 1, joint] - table[step, joint]
            then = table[step + 2, joint] - table[step + 1, joint] if step + 1 < steps else now
            commands[step, joint] = 0.5 * (now + then) / period + correction * back[joint]
        limit_command(actuator, limits, chain, cap, q, ramp, commands[step])
        advance(q, ramp, commands[step], acceleration, period)
        arm = positions[step]
        for joint in range(JOINTS):
            arm[joint] = q[joint] - lag * ramp[joint]
    return commands, positions


@kernel
def ease(actuator: Actuator, limits: Limits, space: Space, cap: Array, state: Array, wanted: Array) -> Array:
    """The command that an outside policy's velocity becomes: slowed towards joint limits, capped and ramped."""
    command, scale = wanted / max(1.0, np.abs(wanted).max() / 1e3), 1.0
    command *= min(1.0, reach(command, cap))
    stop_time = ramp_duration(command, np.zeros(JOINTS), actuator.acceleration)
    for joint in range(JOINTS):
        velocity, side = command[joint], int(command[joint] > 0)
        if abs(velocity) > 1e-9:
            # The stop is synchronised, so this joint brakes no harder than the slowest lets it.
            deceleration = abs(velocity) / stop_time
            for version in range(len(limits.tapers)):
                deceleration = min(deceleration, limits.tapers[version, 0, joint])
            room = (space.bounds[side, joint] - state[0, joint]) * np.sign(velocity) - 0.02
            room -= 0.08 * abs(state[2, joint])
            scale = min(scale, approach_speed(max(room, 0.0), deceleration) / abs(velocity))
    command *= scale
    limit_command(actuator, limits, space.chain, cap, state[0], state[2], command)
    return command
