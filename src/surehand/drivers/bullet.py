"""The simulated arm: PyBullet's physics, stepped under the servo, with the hand and the scene."""

import math
import time
from collections.abc import Callable

import numpy as np
import pybullet as bullet

from surehand.drivers.backend import Reading
from surehand.drivers.bullet_hand import BulletHand
from surehand.drivers.bullet_model import load_arm
from surehand.drivers.bullet_servo import CompliantServo, Servo
from surehand.drivers.bullet_tracker import BulletTracker
from surehand.drivers.bullet_world import BulletWorld
from surehand.kernels.load import GRAVITY
from surehand.messages import JOINTS, Array, Grip
from surehand.robot.arm import COMMAND_DELAY, LOAD_GYRATION, Arm
from surehand.scene.obstacles import Scene
from surehand.scene.world import World

LONGEST_STEP = 0.0025  # s
FRICTION_SHARE = np.array([1, 1, 1, 1, 1 / 3, 1 / 3, 1 / 3])
SENSOR_NOISE = np.array([[1e-5], [1e-3], [0.05]])  # standard deviations in rad, rad/s and N m


class BulletBackend:
    """Its time advances only in `run_to` and `read`, so it runs in real time or as fast as it can."""

    def __init__(self, arm: Arm, scene: Scene) -> None:
        settings = arm.settings
        arm.check_within_limits(settings.start, "start")
        self.position = np.array(settings.start)  # the true state, which no stage sees
        self.velocity = np.zeros(JOINTS)
        self.on_step: Callable[[Array, Array], None] | None = None  # gets the true position and velocity
        self.push = np.zeros(JOINTS)  # an outside torque, N m
        self.delay = settings.sim.delay
        self.tracker = BulletTracker(settings)
        self._arm = arm
        self._step = settings.period / math.ceil(settings.period / LONGEST_STEP - 1e-9)
        self._random = np.random.default_rng(settings.seed)
        self._started: float | None = None
        self._client = client = bullet.connect(bullet.DIRECT)
        bullet.setGravity(0, 0, -GRAVITY, client)
        bullet.setPhysicsEngineParameter(fixedTimeStep=self._step, physicsClientId=client)
        self._body, index = load_arm(arm, client)
        self._joints = [index[name] for name in arm.joint_names]
        self._payload_link = index["payload"]
        for number, value in zip(self._joints, self.position, strict=True):
            bullet.resetJointState(self._body, number, value, physicsClientId=client)
        self._hand = BulletHand(client, self._body, [index[name] for name in arm.finger_names])
        self._world = BulletWorld(client, scene, settings.sim.mass_offset)
        self._servo = (CompliantServo if settings.compliant else Servo)(arm, self._step, self.position)
        self.set_payload(settings.sim.payload)
        self.set_friction(settings.sim.friction)
        bullet.setJointMotorControlArray(  # releases the motors that hold each joint by default
            self._body, self._joints, bullet.VELOCITY_CONTROL, forces=[0] * JOINTS, physicsClientId=self._client
        )

    @property
    def time(self) -> float:
        """How far the physics has run, s."""
        return self._servo.time

    def set_payload(self, mass: float) -> None:
        """Hang an undeclared mass, kg, on the TCP."""
        self._servo.hang(mass)
        inertia = [LOAD_GYRATION**2 * mass] * 3
        bullet.changeDynamics(
            self._body, self._payload_link, mass=mass, localInertiaDiagonal=inertia, physicsClientId=self._client
        )

    def set_friction(self, torque: float) -> None:
        """Set the dry friction, N m."""
        self._servo.friction = torque * FRICTION_SHARE

    def is_pressing(self, but: str = "") -> bool:
        """Whether anything pushes on the arm's links, for referees. The body named `but` may, on the hand."""
        excused, wrist = self._world.number_of(but) if but else None, self._joints[-1]
        points = bullet.getContactPoints(self._body, physicsClientId=self._client)
        return any(point[9] > 0 and not (point[2] == excused and point[3] >= wrist) for point in points)

    def clock(self) -> float:
        if self._started is None:
            self._started = time.monotonic()
        return time.monotonic() - self._started

    def send(self, velocity: Array) -> None:
        self._servo.schedule(self.time + COMMAND_DELAY + self.delay, velocity)

    def aim(self, target: Array) -> None:
        self._servo.schedule(self.time + COMMAND_DELAY + self.delay, target)

    def grip(self, grip: Grip) -> None:
        self._hand.grip(grip, self.time)

    def set_world(self, world: World) -> None:
        self._world.mirror(world, self.time)
        self._servo.declare(world.held, self.position)

    def pose_of(self, name: str) -> Array:
        """(7,): where a named body truly is, as a position in m and a quaternion x, y, z, w."""
        return self._world.pose_of(name)

    def run_to(self, time: float) -> None:
        for _ in range(round((time - self.time) / self._step)):
            self._run_step()

    def read(self, time: float) -> Reading:
        self.run_to(time)
        if self._world.tracked and self.tracker.is_due(self.time):
            self.tracker.look(self.time, {name: self.pose_of(name) for name in self._world.tracked})
        noise = self._arm.settings.sim.noise * SENSOR_NOISE * self._random.standard_normal((3, JOINTS))
        hand = self._hand.sense(self.time)
        return Reading(self.position + noise[0], self.velocity + noise[1], self._servo.torque + noise[2], hand=hand)

    def _run_step(self) -> None:
        body, joints, client = self._body, self._joints, self._client
        forces = (self._servo.drive(self.position, self.velocity) + self.push).tolist()
        bullet.setJointMotorControlArray(body, joints, bullet.TORQUE_CONTROL, forces=forces, physicsClientId=client)
        bullet.stepSimulation(client)
        states = bullet.getJointStates(body, joints, client)
        self.position = np.array([state[0] for state in states])
        velocity = np.array([state[1] for state in states])
        self._servo.observe(velocity - self.velocity)
        self._world.advance(self.time)
        self.velocity = velocity
        if self.on_step:
            self.on_step(self.position, self.velocity)

    def recover(self) -> None:
        """The simulated arm has no reflexes, and so nothing to clear."""

    def diagnostics(self) -> dict[str, float]:
        return {}

    def close(self) -> None:
        if not self._arm.settings.compliant:
            self.send(np.zeros(JOINTS))
        while self._servo.busy:
            self.read(self.time + self._arm.settings.period)
        bullet.disconnect(self._client)
