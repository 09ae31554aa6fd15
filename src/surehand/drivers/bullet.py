"""The simulated arm: PyBullet's physics under a copy of the Franka's actuator and joint servo."""

import math
import tempfile
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pinocchio as pin
import pybullet as bullet

from surehand.drivers.backend import Reading
from surehand.kernels.actuator import ramped
from surehand.messages import JOINTS, Array
from surehand.robot.arm import COMMAND_DELAY, FILTER_TIME, Arm
from surehand.robot.description import FINGER_OPENING, urdf
from surehand.scene.obstacles import Obstacle, Scene

LONGEST_STEP = 0.0025  # s
STIFFNESS = np.array([3000.0, 3000, 3000, 2500, 2500, 2000, 2000])  # N m/rad, the arm's default joint impedance
DAMPING = np.array([150.0, 150, 120, 100, 30, 30, 15])  # N m s/rad
FRICTION_SHARE = np.array([1, 1, 1, 1, 1 / 3, 1 / 3, 1 / 3])
SENSOR_NOISE = np.array([[1e-5], [1e-3], [0.05]])  # standard deviations in rad, rad/s and N m
GRAVITY = 9.81
OUTSIDE_GAIN = 0.3  # of the servo's running estimate of the outside load, each step


class BulletBackend:
    """The servo knows the declared load only, so an undeclared one makes the arm sag and lag, as a real one does."""

    def __init__(self, arm: Arm, scene: Scene) -> None:
        settings = arm.settings
        arm.check_within_limits(settings.start, "start")
        self.position = np.array(settings.start)  # the true state, which no stage sees
        self.velocity = np.zeros(JOINTS)
        self.time = 0.0
        self.on_step: Callable[[Array, Array], None] | None = None  # gets the true position and velocity
        self.push = np.zeros(JOINTS)  # an outside torque, N m
        self.delay = settings.sim.delay
        self._arm = arm
        self._data = arm.model.createData()
        self._step = settings.period / math.ceil(settings.period / LONGEST_STEP - 1e-9)
        self._torque_limit = np.array(arm.spec.torque)
        self._implicit = np.diag(self._step * DAMPING + self._step**2 * STIFFNESS)
        self._random = np.random.default_rng(settings.seed)
        self._started: float | None = None
        self._client = bullet.connect(bullet.DIRECT)
        self._load_arm()
        for obstacle in scene.scene:
            self._add_body(self._shape(obstacle), obstacle.position, obstacle.orientation)
        if scene.floor:
            self._add_body(bullet.createCollisionShape(bullet.GEOM_PLANE, physicsClientId=self._client))
        self.set_payload(settings.sim.payload)
        self.set_friction(settings.sim.friction)
        self._schedule: deque[tuple[float, Array]] = deque()  # commands on their way, with their arrival times
        self._command, self._ramp, self._wanted_velocity = np.zeros((3, JOINTS))
        self._expiry = math.inf
        self._outside = -self._payload_torque(settings.sim.payload)
        self._ramp_position = self.position - self._outside / STIFFNESS
        self._wanted = self._ramp_position.copy()
        self._torque = pin.computeGeneralizedGravity(arm.model, self._data, self.position) - self._outside

    def _load_arm(self) -> None:
        root = ElementTree.fromstring(urdf(self._arm.name, visuals=False))
        for link in root.findall("link"):
            if link.find("inertial") is None:  # PyBullet would give it 1 kg
                link.append(ElementTree.fromstring(_inertial(0.0)))
        for joint in root.findall("joint"):
            for dynamics in joint.findall("dynamics"):
                joint.remove(dynamics)
        tool, tcp = self._arm.settings.tool, f"{self._arm.name}_hand_tcp"
        for name, mass, centre in (("load", tool.mass, tool.centre), ("payload", 0.0, tool.offset)):
            root.append(ElementTree.fromstring(f'<link name="{name}">{_inertial(mass)}</link>'))
            origin = f'<origin xyz="{" ".join(map(str, centre))}"/>'
            ends = f'<parent link="{tcp}"/><child link="{name}"/>'
            root.append(ElementTree.fromstring(f'<joint name="{name}" type="fixed">{origin}{ends}</joint>'))
        ElementTree.indent(root)
        client = self._client
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "arm.urdf"
            ElementTree.ElementTree(root).write(path)
            flags = bullet.URDF_USE_INERTIA_FROM_FILE
            self._body = body = bullet.loadURDF(str(path), useFixedBase=True, flags=flags, physicsClientId=client)
        count = bullet.getNumJoints(body, client)
        index = {bullet.getJointInfo(body, joint, client)[1].decode(): joint for joint in range(count)}
        self._joints = [index[name] for name in self._arm.joint_names]
        self._payload_link = index["payload"]
        bullet.setGravity(0, 0, -GRAVITY, client)
        bullet.setPhysicsEngineParameter(fixedTimeStep=self._step, numSolverIterations=20, physicsClientId=client)
        bullet.changeDynamics(body, -1, linearDamping=0, angularDamping=0, physicsClientId=client)
        for number in range(count):
            bullet.changeDynamics(body, number, collisionMargin=0.0, physicsClientId=client)
        for number, value in zip(self._joints, self.position, strict=True):
            bullet.resetJointState(body, number, value, physicsClientId=client)
        for finger in (index[name] for name in self._arm.finger_names):
            bullet.resetJointState(body, finger, FINGER_OPENING, physicsClientId=client)
            bullet.setJointMotorControl2(
                body, finger, bullet.POSITION_CONTROL, FINGER_OPENING, force=70, physicsClientId=client
            )

    def _shape(self, obstacle: Obstacle) -> int:
        if obstacle.box:
            kind, size = bullet.GEOM_BOX, {"halfExtents": [length / 2 for length in obstacle.box.size]}
        elif obstacle.cylinder:
            kind, size = bullet.GEOM_CYLINDER, obstacle.cylinder.model_dump()
        elif obstacle.sphere:
            kind, size = bullet.GEOM_SPHERE, obstacle.sphere.model_dump()
        return bullet.createCollisionShape(kind, **size, physicsClientId=self._client)

    def _add_body(
        self, shape: int, position: tuple[float, ...] = (0, 0, 0), orientation: tuple[float, ...] = (0, 0, 0, 1)
    ) -> None:
        bullet.createMultiBody(0, shape, -1, position, orientation, physicsClientId=self._client)

    def _payload_torque(self, mass: float) -> Array:
        """The torques, N m, that hold up a mass at the TCP."""
        model, data = self._arm.model, self._data
        tcp = pin.SE3(np.vstack([self._arm.chain[-1], [0, 0, 0, 1]]))
        pin.computeJointJacobians(model, data, self.position)
        return pin.getFrameJacobian(model, data, JOINTS, tcp, pin.LOCAL_WORLD_ALIGNED)[2] * mass * GRAVITY

    def set_payload(self, mass: float) -> None:
        """Hang an undeclared mass, kg, on the TCP."""
        inertia = [0.001 * mass] * 3
        bullet.changeDynamics(
            self._body, self._payload_link, mass=mass, localInertiaDiagonal=inertia, physicsClientId=self._client
        )

    def set_friction(self, torque: float) -> None:
        """Set the dry friction, N m: a weak motor that holds each joint still."""
        forces = torque * FRICTION_SHARE
        bullet.setJointMotorControlArray(
            self._body, self._joints, bullet.VELOCITY_CONTROL, forces=forces, physicsClientId=self._client
        )

    def clock(self) -> float:
        if self._started is None:
            self._started = time.monotonic()
        return time.monotonic() - self._started

    def send(self, velocity: Array) -> None:
        self._schedule.append((self.time + COMMAND_DELAY + self.delay, velocity.copy()))

    def read(self, time: float) -> Reading:
        for _ in range(round((time - self.time) / self._step)):
            self._run_actuator()
            self._run_physics()
        noise = self._arm.settings.sim.noise * SENSOR_NOISE * self._random.standard_normal((3, JOINTS))
        return Reading(self.position + noise[0], self.velocity + noise[1], self._torque + noise[2])

    def _run_actuator(self) -> None:
        """Advance the delay line, the dead-man and the ramp by a step."""
        end = self.time + self._step
        while True:
            arrival = self._schedule[0][0] if self._schedule else math.inf
            until = max(self.time, min(arrival, self._expiry, end))
            acceleration = self._arm.actuator.acceleration
            distance, self._ramp = ramped(self._ramp, self._command, acceleration, until - self.time)
            self._ramp_position += distance
            self.time = until
            if until >= end:
                return
            if arrival <= self._expiry:
                self._command, self._expiry = self._schedule.popleft()[1], until + self._arm.settings.dead_man
            else:
                self._command, self._expiry = np.zeros(JOINTS), math.inf

    def _run_physics(self) -> None:
        """Low-pass the ramp, and track it for a step with an implicit (and so stable) joint impedance."""
        step, model, data = self._step, self._arm.model, self._data
        wanted_velocity = (self._ramp_position - self._wanted) / (FILTER_TIME + step)
        acceleration = (wanted_velocity - self._wanted_velocity) / step
        slip = self._wanted_velocity - self.velocity
        spring = STIFFNESS * (self._wanted - self.position + step * slip) + DAMPING * slip
        self._wanted += step * wanted_velocity
        self._wanted_velocity = wanted_velocity
        mass = pin.crba(model, data, self.position).copy()
        bias = pin.nonLinearEffects(model, data, self.position, self.velocity).copy()
        # The implicit step must know the outside load, or the light wrist would be far softer than its stiffness.
        acceleration += np.linalg.solve(mass + self._implicit, spring + self._outside)
        torque = mass @ acceleration + bias - self._outside
        self._torque = np.minimum(np.maximum(torque, -self._torque_limit), self._torque_limit)
        body, joints, client = self._body, self._joints, self._client
        forces = (self._torque + self.push).tolist()
        bullet.setJointMotorControlArray(body, joints, bullet.TORQUE_CONTROL, forces=forces, physicsClientId=client)
        bullet.stepSimulation(client)
        states = bullet.getJointStates(body, joints, client)
        self.position = np.array([state[0] for state in states])
        velocity = np.array([state[1] for state in states])
        self._outside += OUTSIDE_GAIN * (mass @ (velocity - self.velocity) / step + bias - self._torque - self._outside)
        self.velocity = velocity
        if self.on_step:
            self.on_step(self.position, self.velocity)

    def recover(self) -> None:
        """The simulated arm has no reflexes, and so nothing to clear."""

    def diagnostics(self) -> dict[str, float]:
        return {}

    def close(self) -> None:
        self.send(np.zeros(JOINTS))
        while self._schedule or self._ramp.any():
            self.read(self.time + self._arm.settings.period)
        bullet.disconnect(self._client)


def _inertial(mass: float) -> str:
    inertia = " ".join(f'{axes}="0"' for axes in ("ixx", "ixy", "ixz", "iyy", "iyz", "izz"))
    return f'<inertial><origin xyz="0 0 0"/><mass value="{mass}"/><inertia {inertia}/></inertial>'
