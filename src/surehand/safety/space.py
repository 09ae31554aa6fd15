"""The arm among its obstacles, packed for the kernels, with a name for every constraint."""

from dataclasses import dataclass

import numpy as np
import pinocchio as pin

from surehand.errors import InputError
from surehand.kernels import shapes
from surehand.kernels.clearance import LIMIT_CONSTRAINTS, Space, tightest
from surehand.messages import JOINTS, Array, Reason
from surehand.robot.arm import Arm
from surehand.robot.hulls import can_meet, convex_pieces
from surehand.scene.obstacles import Obstacle, Scene

# Least margins while commissioning: obstacles and the arm itself in m, joints in rad.
WIDE_MARGIN, WIDE_JOINT_MARGIN = 0.03, 0.1
# The wrist passes the forearm at 2 cm at best, so it can give only a share of any margin.
WRIST_SHARE = 0.2
NO_SLACKS = np.empty(0)


@dataclass(frozen=True)
class Finding:
    """The tightest limit: how much room it leaves, in m, rad or rad/s, and a sentence that says so."""

    reason: Reason
    slack: float
    detail: str


class FreeSpace:
    def __init__(self, arm: Arm, scene: Scene, wide: bool = False) -> None:
        self.arm = arm
        self.pieces = pieces = convex_pieces(arm)
        gate = arm.settings.gate
        margin, self_margin, joint_margin = gate.margin, gate.self_margin, gate.joint_margin
        if wide:
            margin, self_margin = max(margin, WIDE_MARGIN), max(self_margin, WIDE_MARGIN)
            joint_margin = max(joint_margin, WIDE_JOINT_MARGIN)
        ends = np.cumsum([len(piece.vertices) for piece in pieces])
        pairs = [(a, b) for b, outer in enumerate(pieces) for a in range(b) if can_meet(pieces[a], outer)]
        shares = np.array([WRIST_SHARE if pieces[a].link == 5 else 1.0 for a, _ in pairs])
        obstacles = _named_obstacles(arm, scene)
        self._obstacle_names = [name for name, _ in obstacles]
        self.packed = Space(
            chain=arm.chain,
            vertices=np.vstack([piece.vertices for piece in pieces]),
            pieces=np.array([[p.link, end - len(p.vertices), end] for p, end in zip(pieces, ends, strict=True)]),
            balls=np.array([ball_around(piece.vertices) for piece in pieces]),
            pairs=np.array(pairs),
            pair_margins=np.c_[self_margin * shares, shares],
            bounds=np.array([arm.limits.lower + joint_margin, arm.limits.upper - joint_margin]),
            obstacles=np.array([packed for _, packed in obstacles]).reshape(-1, 4, 4),
            margin=margin,
        )
        self.constraint_count = LIMIT_CONSTRAINTS + len(pairs) + len(obstacles) * len(pieces)

    def slack(self, position: Array, enough: float = 1.0) -> tuple[float, int]:
        """The least slack of a configuration, up to `enough`, and its constraint."""
        return tightest(self.packed, position, np.zeros(JOINTS), 0.0, enough, NO_SLACKS)

    def check_start(self) -> None:
        """Raise an InputError unless a simulated arm can be put where the settings start it."""
        self.arm.check_within_limits(self.arm.settings.start, "start")
        space, start = self.packed, np.array(self.arm.settings.start)
        bare = space._replace(
            margin=0.0,
            pair_margins=0 * space.pair_margins,
            bounds=np.array([start - 1, start + 1]),
            obstacles=space.obstacles[space.obstacles[:, 3, 3] != shapes.FENCE],
        )
        if detail := self.describe(*tightest(bare, start, np.zeros(JOINTS), 0.0, 0.0, NO_SLACKS)).detail:
            raise InputError(f"start: {detail.replace('the margin of ', '')}")

    def describe(self, slack: float, constraint: int) -> Finding:
        space = self.packed
        amount = f"{abs(slack) * 1000:.1f} {{}} {'inside' if slack < 0 else 'outside'} the margin of"
        if constraint < 0:
            return Finding(Reason.CLEAR, slack, "")
        if constraint < LIMIT_CONSTRAINTS:
            joint, side = divmod(constraint, 2)
            limit = f"its {('lower', 'upper')[side]} limit"
            return Finding(
                Reason.JOINT_LIMIT, slack, f"{self.arm.joint_names[joint]} is {amount.format('mrad')} {limit}"
            )
        index = constraint - LIMIT_CONSTRAINTS
        if index < len(space.pairs):
            other, piece = space.pairs[index]
            reason, name = Reason.SELF_COLLISION, self.pieces[other].name
        else:
            other, piece = divmod(index - len(space.pairs), len(self.pieces))
            reason = Reason.WORKSPACE if space.obstacles[other, 3, 3] == shapes.FENCE else Reason.OBSTACLE
            name = self._obstacle_names[other]
        return Finding(reason, slack, f"{self.pieces[piece].name} is {amount.format('mm')} {name}")


def ball_around(points: Array, radii: Array | float = 0.0) -> Array:
    """The centre and radius of a ball around (n, 3) points or spheres."""
    centre = 0.5 * (points.min(axis=0) + points.max(axis=0))
    return np.r_[centre, np.max(np.linalg.norm(points - centre, axis=1) + radii)]


def _pack(kind: int, rotation: Array, position: Array | tuple[float, ...], half: tuple[float, ...]) -> Array:
    return np.vstack([np.c_[rotation, position], [*half, kind]])


def pack_obstacle(obstacle: Obstacle) -> Array:
    half: tuple[float, ...]
    if obstacle.box:
        kind, half = shapes.BOX, tuple(size / 2 for size in obstacle.box.size)
    elif obstacle.cylinder:
        kind, half = shapes.CYLINDER, (obstacle.cylinder.radius, obstacle.cylinder.radius, obstacle.cylinder.height / 2)
    elif obstacle.sphere:
        kind, half = shapes.SPHERE, (obstacle.sphere.radius,) * 3
    return _pack(kind, pin.Quaternion(np.array(obstacle.orientation)).matrix(), obstacle.position, half)


def _named_obstacles(arm: Arm, scene: Scene) -> list[tuple[str, Array]]:
    named = [
        (f"obstacle {obstacle.name!r}" if obstacle.name else f"scene[{index}]", pack_obstacle(obstacle))
        for index, obstacle in enumerate(scene.scene)
    ]
    if scene.floor:
        named.append(("the floor", _pack(shapes.FLOOR, np.eye(3), (0, 0, 0), (0, 0, 0))))
    workspace = arm.settings.workspace
    for axis, letter in enumerate("xyz"):
        for side, corner, inwards in (("lower", workspace.lower, 1), ("upper", workspace.upper, -1)):
            rotation = inwards * np.roll(np.eye(3), axis + 1, axis=0)
            named.append((f"the workspace's {side} {letter}", _pack(shapes.FENCE, rotation, corner, (0, 0, 0))))
    return named
