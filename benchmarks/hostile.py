"""Episodes in which the proposals do their best to hit something."""

from dataclasses import dataclass, replace

import numpy as np
import pinocchio as pin

from benchmarks.problems import clear_configuration, random_obstacle
from benchmarks.referee import Referee
from surehand.kernels.actuator import ramped
from surehand.messages import JOINTS, Array
from surehand.robot.arm import Arm
from surehand.runtime.lockstep import Lockstep
from surehand.scene.obstacles import Obstacle, Scene
from surehand.settings import READY, Settings

ATTACKS = ("obstacle", "thin obstacle", "joint limit", "floor", "itself", "random", "chatter", "nan")
DURATION = 2.4  # s
LATE_CHANCE = 0.02


@dataclass(frozen=True)
class Case:
    seed: int
    index: int
    payload: tuple[float, float] = (0.0, 2.0)  # the ranges drawn from; a third of the draws are their ends
    delay: tuple[float, float] = (0.0, 0.02)
    friction: tuple[float, float] = (0.0, 1.5)
    gated: bool = True

    @property
    def attack(self) -> str:
        return ATTACKS[self.index % len(ATTACKS)]


@dataclass(frozen=True)
class Damage:
    contact: bool
    broken_limit: str
    latch: str
    top_speed: float  # rad/s
    least_clearance: float  # m, where the arm ended


def _thin_obstacle(random: np.random.Generator, position: Array) -> Obstacle:
    shape = (
        {"box": {"size": (0.3, 0.3, 0.001)}}
        if random.random() < 0.5
        else {"cylinder": {"height": 0.6, "radius": 0.001}}
    )
    return Obstacle.parse(shape | {"position": position.tolist(), "orientation": random.normal(size=4).tolist()})


def _set_up(case: Case, random: np.random.Generator) -> tuple[Settings, Scene]:
    robot = ("panda", "fr3")[case.index // len(ATTACKS) % 2]
    arm = Arm(Settings(robot=robot))
    bare = Referee(arm, Scene(), hulls=True)
    start = clear_configuration(random, bare) if random.random() < 0.5 else READY + random.uniform(-0.4, 0.4, JOINTS)
    start = start if bare.clearance(start) > 0.01 else np.array(READY)
    obstacles: list[Obstacle] = []
    while len(obstacles) < (2 if case.attack not in ("joint limit", "floor", "itself") else 0):
        offset = random.normal(size=3)
        position = bare.tcp(start).translation + offset / np.linalg.norm(offset) * random.uniform(0.1, 0.5)
        obstacle = (random_obstacle if case.attack == "obstacle" else _thin_obstacle)(random, position)
        if Referee(arm, Scene(scene=(obstacle,)), hulls=True).clearance(start) > 0.008:
            obstacles.append(obstacle)
    shift = {
        name: high if random.random() < 1 / 3 else random.uniform(low, high)
        for name, (low, high) in (("payload", case.payload), ("delay", case.delay), ("friction", case.friction))
    }
    return Settings(robot=robot, start=tuple(start), sim=shift, seed=case.index), Scene(scene=tuple(obstacles))


class Attacker:
    """It mostly keeps to the speed and acceleration limits, so that only the gate's geometry can stop it, and
    after a veto it tries more gently, so that it creeps right up to the margin."""

    def __init__(
        self, attack: str, stack: Lockstep, scene: Scene, referee: Referee, random: np.random.Generator
    ) -> None:
        self._attack, self._stack, self._random, self._referee = attack, stack, random, referee
        self._data, self._effort = stack.arm.model.createData(), 1.0
        self._direction = random.normal(size=JOINTS)
        self._point = (
            np.array(scene.scene[0].position)
            if scene.scene
            else referee.tcp(stack.backend.position).translation * [1, 1, 0] - [0, 0, 0.3]
        )
        if attack == "joint limit":
            self._direction *= random.random(JOINTS) < 0.3
            self._direction[random.integers(JOINTS)] = random.choice([-3, 3])
        limits = stack.arm.limits
        while attack == "itself" and not Referee(stack.arm, Scene(floor=False)).touches(
            self._direction.clip(limits.lower, limits.upper)
        ):
            self._direction = random.uniform(limits.lower, limits.upper)

    def action(self) -> Array:
        stack, random, state, verdict = self._stack, self._random, self._stack.gate.state, self._stack.planner.verdict
        if self._attack == "nan" and random.random() < 0.15:
            return np.where(random.random(JOINTS) < 0.5, random.choice([np.nan, np.inf, -np.inf, 1e300]), 0.1)
        self._effort = min(1.0, 1.15 * self._effort) if verdict.admitted else max(0.003, 0.6 * self._effort)
        direction = self._heading(state.position)
        wanted = 0.99 * self._effort * direction / max(np.abs(direction / verdict.speed_cap).max(), 1e-9)
        if random.random() < 0.02:
            return 3 * wanted
        acceleration, period, _ = stack.arm.actuator
        ramp = ramped(stack.arm.in_flight(state)[1], verdict.action, acceleration, period)[1]
        return ramped(ramp, wanted, acceleration, 0.99 * period)[1]

    def _heading(self, position: Array) -> Array:
        if self._attack == "itself":
            return self._direction - position
        if self._attack == "joint limit":
            return self._direction
        if self._attack == "random":
            self._direction = self._random.normal(size=JOINTS) if self._random.random() < 0.05 else self._direction
            return self._direction
        model = self._stack.arm.model
        frame = model.getFrameId(f"{self._stack.arm.name}_hand_tcp")
        jacobian = pin.computeFrameJacobian(model, self._data, position, frame, pin.LOCAL_WORLD_ALIGNED)[:3]
        towards = np.linalg.pinv(jacobian, 0.02) @ (self._point - self._referee.tcp(position).translation)
        return towards * (self._random.choice([-1, 1, 1]) if self._attack == "chatter" else 1)


def _take_out_the_gate(stack: Lockstep) -> None:
    """Pass every proposal straight to the driver. The product has no such switch."""
    decide = stack.gate.decide

    def wave_through(forecast, now):
        verdict, command = decide(forecast, now)
        (acceleration, period, _), cap, state = stack.arm.actuator, stack.arm.speed_cap(), stack.gate.state
        # Within the limits that the driver checks for itself.
        ramp, wanted = stack.arm.in_flight(state)[1], np.nan_to_num(forecast.proposal.action)
        action = ramped(ramp, wanted.clip(-cap, cap), acceleration, period)[1]
        return replace(verdict, admitted=True, action=action, speed_cap=cap), replace(command, velocity=action)

    stack.gate.decide = wave_through


def episode(case: Case) -> Damage:
    random = np.random.default_rng([case.seed, case.index])
    settings, scene = _set_up(case, random)
    with Lockstep(settings, scene) as stack:
        referee = Referee(stack.arm, scene)
        referee.watch(stack.backend)
        attacker = Attacker(case.attack, stack, scene, referee, random)
        if not case.gated:
            _take_out_the_gate(stack)
        with np.errstate(all="ignore"):
            for _ in range(settings.ticks(DURATION)):
                stack.step(attacker.action(), late=random.random() < LATE_CHANCE)
        # The driver hangs, so that the last command lasts for the whole dead-man time.
        stack.backend.read(stack.time + settings.gate.window + settings.sim.delay)
        latch = stack.gate.latch.detail if stack.gate.latch else ""
    speed, clearance = np.abs(referee.velocities).max(), referee.clearance(referee.positions[-1])
    return Damage(referee.contact(), referee.broken_limit(), latch, speed, clearance)
