"""Turns what the stages say into a drawing."""

import textwrap

import numpy as np
import pinocchio as pin

from surehand.estimation.objects import any_lost
from surehand.kernels.kinematics import tcp_jacobian
from surehand.messages import ArmState, Array, Forecast, Intent, Reason, Verdict
from surehand.robot.arm import Arm
from surehand.robot.tcp import hand_pose, tcp_path
from surehand.safety.space import FreeSpace
from surehand.safety.tube import Tube, TubeCheck
from surehand.scene.obstacles import Scene
from surehand.scene.world import World, moved, placed, placement
from surehand.viewing.shapes import Ball, Boxes, Colour, Drawing, Label, Line, Shape, Solid, spaced

GREY, TAN = (0.55, 0.6, 0.68, 1.0), (0.85, 0.65, 0.35, 1.0)
GREEN, AMBER, RED = (0.2, 0.85, 0.4, 1.0), (1.0, 0.7, 0.1, 1.0), (1.0, 0.25, 0.25, 1.0)
ROUTE, TUBE, CLOUD = (0.3, 0.55, 1.0, 1.0), (0.3, 0.9, 1.0, 0.25), (0.7, 0.5, 0.9, 0.6)
CHEAP, DEAR = np.array([1.0, 0.95, 0.2, 1.0]), np.array([0.9, 0.1, 0.6, 1.0])
AXES = (RED, GREEN, ROUTE)
AXIS_LENGTH = 0.07  # m
STATUS_PLACE, VETO_PLACE = np.array([[0.0, 0.0, 1.1], [0.0, 0.0, 1.3]])  # above the arm, which would hide them
TUBE_SPACING, TUBE_BALLS = 0.008, 32  # m, and the most for each of the tube's two parts
TEXT_COLUMNS = 48


class Artist:
    """Keep `world`, `cloud`, `intent` and `note` up to date, call `hear` with each tick, and `draw` at any time."""

    def __init__(self, arm: Arm) -> None:
        self.world = World.of(Scene())
        self.cloud = np.empty((0, 6))
        self.intent = Intent()
        self.note = ""  # shown under the gate's state
        self._arm, self._check = arm, TubeCheck(FreeSpace(arm, Scene()))
        self._tick: tuple[ArmState, Verdict, Forecast | None] | None = None
        self._veto: tuple[ArmState, Verdict, Forecast | None] | None = None

    def hear(self, state: ArmState, verdict: Verdict, forecast: Forecast | None) -> None:
        """Take the messages of one tick. A veto that goes on stays at the place where it began."""
        last, self._tick = self._tick, (state, verdict, forecast)
        # A late tick of an arm at rest stopped nothing, and must not hide the veto that did.
        harmless = verdict.admitted or (verdict.reason == Reason.STALE and not state.applied.any())
        if not harmless and not (last and last[1].reason == verdict.reason and self._veto):
            self._veto = self._tick

    def draw(self, silent: bool = False) -> Drawing | None:
        """None before the first tick. If the stack has fallen `silent`, the drawing says so and shows no intent."""
        if self._tick is None:
            return None
        state, verdict, _ = self._tick
        intent, tube = (Intent(), None) if silent else (self.intent, self._tube(*self._tick))
        colour, text = (RED, "no word from the gate") if silent else _gate_state(verdict)
        lost = "" if verdict.reason == Reason.STALE_SCENE else any_lost(self._arm.settings, state, self.world.scene)
        layers: dict[str, list[Shape]] = {
            "scene": self._scene(state),
            "goal": _goal(intent.goal),
            "route": [Line(intent.route, 0.004, ROUTE)] if len(intent.route) else [],
            "rollouts": _rollouts(intent),
            "plan": [Line(path, 0.007, GREEN) for path in intent.paths[:1]],
            "tube": self._balls(tube) if tube else [],
            "gate": [Label(STATUS_PLACE, _wrapped(text, lost, self.note), colour)],
            "veto": self._last_veto(state),
        }
        return Drawing(state.position, state.hand.width, layers)

    def _scene(self, state: ArmState) -> list[Shape]:
        world, arm = self.world.seen(state.object_poses), self._arm
        elapsed = state.tick * arm.settings.period - world.time
        shapes: list[Shape] = [Solid(moved(each, elapsed), TAN if each.mass else GREY) for each in world.scene]
        if world.held:
            shapes.append(Solid(placed(world.held, hand_pose(arm, state.position) * placement(world.held)), TAN))
        return shapes + _voxels(self.cloud)

    def _tube(self, state: ArmState, verdict: Verdict, forecast: Forecast | None) -> Tube | None:
        """The tube that the gate judged, if it had what one is made of."""
        if forecast is None or not len(forecast.future.mean) or not np.isfinite(verdict.bound):
            return None
        tube = self._check.build(state, verdict.proposed, forecast.future, verdict.bound)
        parts = (tube.forecast.path, tube.forecast.radii, tube.envelope.path, tube.envelope.radii)
        return tube if all(np.isfinite(part).all() for part in parts) else None

    def _balls(self, tube: Tube) -> list[Shape]:
        """Where the TCP may be, to scale: each ball holds a joint box of the tube, to first order."""
        balls: list[Shape] = []
        for sleeve in (tube.envelope, tube.forecast):
            levers = np.array([tcp_jacobian(self._arm.chain, row)[:3] for row in sleeve.path])
            radii = (np.linalg.norm(levers, axis=1) * sleeve.radii).sum(axis=1)
            rows = spaced(np.c_[tcp_path(self._arm, sleeve.path), radii], TUBE_SPACING, TUBE_BALLS)
            balls += [Ball(row[:3], float(row[3]), TUBE) for row in rows]
        return balls

    def _last_veto(self, now: ArmState) -> list[Shape]:
        if self._veto is None:
            return []
        state, verdict, _ = self._veto
        tube = self._tube(*self._veto)
        place = self._place_of(verdict.detail, tube.envelope.path[-1] if tube else state.position)
        if not np.isfinite(place).all():
            return []
        age = (now.tick - state.tick) * self._arm.settings.period
        when = f", {age:.0f} s ago" if now.session == state.session else ""
        text = _wrapped(f"last veto{when}: {verdict.reason}", verdict.detail)
        return [Ball(place, 0.05, (*RED[:3], 0.45)), Label(VETO_PLACE, text, RED)]

    def _place_of(self, detail: str, position: Array) -> Array:
        """The link or the joint that a verdict's sentence begins with, or else the TCP."""
        arm, body = self._arm, self._check.space.body
        data = arm.model.createData()
        pin.forwardKinematics(arm.model, data, position)
        for piece, ball in zip(body.pieces, body.balls, strict=True):
            if detail.startswith(f"{piece.name} "):
                return np.array(data.oMi[piece.link].act(ball[:3]))
        for joint, name in enumerate(arm.joint_names, start=1):
            if detail.startswith(f"{name} "):
                return np.array(data.oMi[joint].translation)
        return tcp_path(arm, position[None])[0]


def _gate_state(verdict: Verdict) -> tuple[Colour, str]:
    if verdict.admitted:
        return GREEN, f"gate: {verdict.reason}, bound {verdict.bound:.1f} sigma"
    colour, word = (RED, "latched") if verdict.latched else (AMBER, "veto")
    return colour, f"gate: {word} ({verdict.reason}): {verdict.detail}"


def _wrapped(*paragraphs: str) -> str:
    return "\n".join(line for each in paragraphs for line in textwrap.wrap(each, TEXT_COLUMNS, max_lines=4))


def _voxels(boxes: Array) -> list[Shape]:
    """(n, 6) corners, grouped by size, since RViz draws many equal boxes as cheaply as one."""
    centres, sizes = (boxes[:, :3] + boxes[:, 3:]) / 2, (boxes[:, 3:] - boxes[:, :3]).round(4)
    return [Boxes(centres[(sizes == size).all(axis=1)], size, CLOUD) for size in np.unique(sizes, axis=0)]


def _goal(goal: Array) -> list[Shape]:
    if not len(goal):
        return []
    axes = AXIS_LENGTH * pin.XYZQUATToSE3(goal).rotation.T if len(goal) > 3 else []
    lines = [Line(np.array([goal[:3], goal[:3] + axis]), 0.005, c) for axis, c in zip(axes, AXES, strict=False)]
    return [Ball(goal[:3], 0.015, AMBER), *lines]


def _rollouts(intent: Intent) -> list[Shape]:
    """From yellow for the cheapest elite to magenta for the dearest."""
    sound = np.isfinite(intent.costs)
    if not sound.any():
        return []
    costs = intent.costs[sound]
    shares = (costs - costs.min()) / max(np.ptp(costs), 1e-12)
    colours = [tuple((CHEAP + share * (DEAR - CHEAP)).tolist()) for share in shares]
    return [Line(path, 0.003, colour) for path, colour in zip(intent.paths[1:][sound], colours, strict=True)]
