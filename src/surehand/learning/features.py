"""The features of an arm's step in which what its prior misses is nearly linear.

A load's weight is a smooth function of the pose. Inertia multiplies the pose with accelerations, and Coriolis forces
multiply velocities. Friction is a sharp function of one joint's own motion.

A "map" here is an (inputs + 1, k) matrix of k affine functions, with the biases as its last row.
"""

from itertools import combinations_with_replacement, product

import numpy as np
from numpy.typing import NDArray

from surehand.learning.linear import ridge, whitened_in_turn
from surehand.messages import JOINTS, Array
from surehand.models.basis import Features, bounded
from surehand.models.ensemble import STATE_SIZE
from surehand.robot.compliance import TRAIL

Groups = NDArray[np.intp]  # a number for each feature; the weights of a group are expected to be alike in size

STRAIGHT = 30.0  # standard deviations of an input at which its unit bends
POSE_BEND = np.sqrt(3)  # rad; a unit then follows the sine of its joint
SHAPING_JOINTS = range(1, JOINTS)  # turning the base changes neither weight nor inertia
LAST = JOINTS - 1
FRICTION_UNITS, CANDIDATES = 6, 200  # for each joint
SHARPEST, SOFTEST = 0.004, 0.15  # rad/s at which a candidate bends
FRICTION_MIX = (1.0, 0.15, 0.15)  # beside the velocity: its change, its lag behind the ramp, and the spring's slack


def arm_features(inputs: Array, next_velocities: Array) -> tuple[Features, Groups]:
    """For a model's (n, inputs) inputs, and the (n, 7) velocities that followed them."""
    centre, whitening = whitened_in_turn(inputs, JOINTS)
    size, joints = len(centre), np.arange(JOINTS)
    rows, same = np.c_[inputs, np.ones(len(inputs))], np.eye(size + 1)
    whitened = np.c_[np.vstack([whitening, -centre @ whitening]), same[:, -1]]
    change = whitened @ ridge(rows @ whitened, next_velocities) - same[:, JOINTS + joints]
    units = np.hstack(
        [
            (same[:, joints] - same[:, -1:] * centre[joints]) / POSE_BEND,
            whitened[:, JOINTS:-1] / STRAIGHT,
            change / (STRAIGHT * (rows @ change).std(axis=0).max() + 1e-3),
            _friction_units(rows, change, next_velocities),
        ]
    )
    # What each feature is a function of. The last joint's turn matters only to a load that is off its axis.
    names: list[tuple[object, ...]] = [("pose", j in SHAPING_JOINTS) for j in range(JOINTS)]
    names += [("motion", i % JOINTS) for i in range(size)]
    names += [("friction", j) for j in range(JOINTS) for _ in range(FRICTION_UNITS)]
    factors: list[tuple[int, int]] = []
    poses: dict[tuple[int, ...], int] = {(j,): j for j in SHAPING_JOINTS}

    def multiply(first: int, second: int, *name: object) -> int:
        factors.append((first, second))
        names.append(name)
        return len(names) - 1

    for degree in (2, 3):
        for term in combinations_with_replacement(SHAPING_JOINTS, degree):
            poses[term] = multiply(poses[term[:-1]], term[-1], "weight", degree, LAST in term)
    for (term, pose), j in product(poses.items(), range(JOINTS)):
        if len(term) == 1 or (len(term) == 2 and LAST not in (*term, j)):
            multiply(pose, size + j, "inertia", len(term), None if LAST in term else j)
    for pair in combinations_with_replacement(range(JOINTS, 2 * JOINTS), 2):
        multiply(*pair, "coriolis")
    groups = np.unique([names.index(name) for name in names], return_inverse=True)[1]
    return Features(units[:-1], units[-1], np.array(factors)), groups


def _friction_units(rows: Array, change: Array, next_velocities: Array) -> Array:
    """The map of each joint's units: of many random ones, those that explain most of what a line cannot."""
    same, random, chosen = np.eye(rows.shape[1]), np.random.default_rng(0), []
    position, velocity, ramp, target = np.split(same[:, : 4 * JOINTS], 4, axis=1)
    axes = [change, ramp - velocity]
    if rows.shape[1] > STATE_SIZE + JOINTS + 1:  # what damping leaves of a spring's pull is friction and weight
        slack, pose = (target - position) / TRAIL - velocity, np.c_[position, same[:, -1]]
        axes.append(slack - pose @ ridge(rows @ pose, rows @ slack))
    line = np.linalg.qr(rows)[0]
    for joint in range(JOINTS):
        shape = (len(axes), CANDIDATES)
        mix = np.array(FRICTION_MIX[: len(axes)])[:, None] * random.normal(size=shape) * random.lognormal(0, 0.7, shape)
        mix = np.vstack([np.ones(CANDIDATES), mix])
        mix /= np.linalg.norm(mix, axis=0) * np.exp(random.uniform(np.log(SHARPEST), np.log(SOFTEST), CANDIDATES))
        candidates = np.array([velocity, *axes])[..., joint].T @ mix
        values = bounded(rows @ candidates)
        values -= line @ (line.T @ values)
        for _ in range(FRICTION_UNITS):
            gains = np.square(next_velocities[:, joint] @ values) / (np.square(values).sum(axis=0) + 1e-4 * len(rows))
            chosen.append(candidates[:, gains.argmax()])
            taken = values[:, gains.argmax()] / (np.linalg.norm(values[:, gains.argmax()]) + 1e-12)
            values -= np.outer(taken, taken @ values)
    return np.transpose(chosen)
