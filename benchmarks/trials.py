"""Faults in mid-move on the live graph: each node killed and frozen, and the arm's own faults."""

import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.figures import Figure, figure
from benchmarks.live import NODES, LiveStack
from benchmarks.referee import Referee
from surehand.errors import ErrorCode
from surehand.robot.arm import Arm
from surehand.scene.obstacles import Obstacle, Scene
from surehand.settings import READY
from surehand_ros.client import checked

# A simulated arm dies with its driver. franky-sim only imitates the reflex with which a real one answers a
# driver that is dead, frozen or cut off.
NODE_FAULTS = [(how, node) for how in ("kill", "freeze") for node in NODES if node != "driver"]
SIMULATOR_FAULTS = [("freeze", "driver")]
ARM_FAULTS = [("reflex", "arm"), ("user stop", "arm"), ("push", "arm")]
IMITATED_FAULTS = [("freeze", "driver"), ("kill", "driver"), ("cut the link to", "arm")]
FAULT_TIME = 1.0  # s
WALL_GAP = 0.015  # m beyond each end of the swing
PUSH = [0, 0, 0, 0, 0, 14.0, 0]  # N m


@dataclass(frozen=True)
class Trial:
    fault: tuple[str, str]
    onset: float  # s from the fault until braking began
    contact: bool
    goal_ended: bool  # with a cause, or with its planner
    stayed_still: bool  # after the restart and the reset


def _swung(angle: float) -> np.ndarray:
    return np.array([angle, *READY[1:]])


def walled_scene(arm: Arm, swing: float) -> Scene:
    """A thin wall just beyond the hand at each end of a swing of joint 1."""
    walls = []
    for side in (-1, 1):
        angle, clearance = side * (swing + 0.8), np.inf
        while clearance > WALL_GAP:
            angle -= side * 0.004
            pose = {
                "position": (0.4 * np.cos(angle), 0.4 * np.sin(angle), 0.5),
                "orientation": (0, 0, np.sin(angle / 2), np.cos(angle / 2)),
            }
            wall = Obstacle.parse({"box": {"size": (0.3, 0.004, 0.2)}, **pose})
            clearance = Referee(arm, Scene(scene=(wall,))).clearance(_swung(side * swing))
        walls.append(wall)
    return Scene(scene=tuple(walls))


class Trials:
    """Joint 1 cruises at a steady speed, so the distance that it goes on for tells when braking began."""

    def __init__(self, stack: LiveStack, arm: Arm, scene: Scene, swing: float, rig: Any = None) -> None:
        self._stack, self._arm, self._swing, self._rig = stack, arm, swing, rig
        self._referee = Referee(arm, scene)

    def run(self, fault: tuple[str, str], random: np.random.Generator) -> Trial:
        stack, acceleration = self._stack, self._arm.actuator.acceleration[0]
        while (cruise := self._cruise(random)) is None:
            pass
        result, last = cruise
        speed, start = (
            abs(last.velocity[0]),
            last.position[0] + last.velocity[0] * (time.monotonic() - stack.measured_at),
        )
        since = self._rig.now() if self._rig else 0.0
        undo = self._inject(*fault)
        stack.client.sleep(FAULT_TIME)
        history = self._rig.history(since) if self._rig else None
        undo()
        stack.wait_for_the_loop()
        stack.wait_for_rest()
        start, end = (history.position[0, 0], history.position[-1, 0]) if history else (start, stack.position[0])
        ended = fault == ("kill", "planner") or (
            result.done() and result.result().result.error_code == ErrorCode.STOPPED
        )
        stack.client.reset()
        return Trial(
            fault=fault,
            onset=max(0.0, abs(end - start) / speed - speed / (2 * acceleration)),
            contact=any(self._referee.touches(_swung(angle)) for angle in np.linspace(start, end, 50)),
            goal_ended=ended,
            stayed_still=stack.stays_still(15),
        )

    def _cruise(self, random: np.random.Generator) -> Any:
        """Start a swing, and wait for a random place on it. None if the speed was not steady there."""
        stack, side = self._stack, -np.sign(self._stack.position[0] or 1)
        if abs(stack.position[0]) < 0.3 * self._swing:
            stack.client.move_to(joints=_swung(-side * self._swing))
        handle, place = stack.start_move(joints=_swung(side * self._swing)), random.uniform(0.15, 0.45) * self._swing
        result = handle.get_result_async()
        stack.client.wait(lambda: side * stack.position[0] > place or result.done())
        if result.done() and result.result().result.error_code:
            print(f"  a swing ended before its fault: {result.result().result.error_msg}")
            checked(stack.client.finish(stack.start_move(joints=READY)))
            return None
        recent = [each.applied[0] for each in list(stack.measurements)[-3:]]
        if np.ptp(recent) < 0.01 * abs(recent[0]):
            return result, stack.measurements[-1]
        stack.client.wait(result.done)
        return None

    def _inject(self, how: str, node: str) -> Callable[[], Any]:
        """Returns what ends the fault."""
        stack, rig = self._stack, self._rig
        if how == "kill":
            stack.graph.kill(node)
            return lambda: stack.restart(node)
        if how == "freeze":
            stack.graph.send_signal(node, signal.SIGSTOP)
            return lambda: (stack.graph.send_signal(node, signal.SIGCONT), stack.client.sleep(0.3))
        begin, end = {
            "reflex": (rig.reflex, lambda: None),
            "user stop": (rig.user_stop, lambda: rig.user_stop(False)),
            "push": (lambda: rig.push(PUSH), lambda: (rig.push(np.zeros(7)), stack.client.sleep(0.3))),
            "cut the link to": (rig.silence, lambda: rig.silence(False)),
        }[how]
        begin()
        return end


def trial_figures(label: str, arm: Arm, trials: list[Trial], judged: bool = True) -> Iterator[Figure]:
    limit = 1000 * (arm.settings.dead_man + 2 * arm.settings.period)
    for trial in trials:
        if trial.contact or not trial.goal_ended or not trial.stayed_still or 1000 * trial.onset > limit:
            print(f"  {trial}")
    label, none = f"{label}, {len(trials)} trials", "= 0" if judged else None
    yield figure(
        f"{label}: latest braking", 1000 * max(each.onset for each in trials), "ms", f"<= {limit:g}" if judged else None
    )
    yield figure(f"{label}: contacts", sum(each.contact for each in trials), "", none)
    yield figure(f"{label}: goals not ended with a cause", sum(not each.goal_ended for each in trials), "", none)
    yield figure(f"{label}: moved again unasked", sum(not each.stayed_still for each in trials), "", none)
