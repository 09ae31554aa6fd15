"""The simulated hand: two geared fingers, which hold an object by friction alone."""

from dataclasses import replace

import pybullet as bullet

from surehand.drivers.hand import MAX_FORCE, SPEED, blockage, is_halt, is_held_apart
from surehand.messages import HAND_OPEN, Grip, HandState

SETTLE_TIME, SETTLE_DISTANCE = 0.05, 2e-4  # s, and the m that settled fingers may move in it
PAD_FRICTION = 1.5  # PyBullet multiplies it by the object's
PAD_TWIST_FRICTION = 0.01  # m
GEAR_FORCE = 1000.0  # N
# The share of a contact's drift that a step undoes. With PyBullet's own, a held object creeps by millimetres.
CONTACT_CORRECTION = {"frictionERP": 0.8, "contactERP": 0.5}
FREE_ITERATIONS, SQUEEZING_ITERATIONS = 20, 150  # of the solver: light fingers on a heavy object converge slowly


class BulletHand:
    def __init__(self, client: int, body: int, fingers: list[int]) -> None:
        self.state = HandState()
        self._client, self._body, self._fingers = client, body, fingers
        self._grip = Grip()
        self._running = False
        self._prepared = False
        self._mark = (0.0, HAND_OPEN)  # the time and width from which settling is judged
        for finger in fingers:
            bullet.resetJointState(body, finger, HAND_OPEN / 2, physicsClientId=client)
            bullet.setJointMotorControl2(
                body, finger, bullet.POSITION_CONTROL, HAND_OPEN / 2, force=MAX_FORCE, physicsClientId=client
            )
        bullet.setPhysicsEngineParameter(numSolverIterations=FREE_ITERATIONS, physicsClientId=client)

    def grip(self, grip: Grip, time: float) -> None:
        """Start a grip at a time, s, in place of any other. A halt does not let go of what is held."""
        if is_halt(grip) and self.state.grasping:
            self.state = replace(self.state, done=grip.serial, error="")
            return
        if not self._prepared:
            self._prepare_to_grip()
        self._grip = grip = Grip(grip.serial, self.state.width) if is_halt(grip) else grip
        self._running, self._mark = True, (time, self.state.width)
        self.state = replace(self.state, grasping=False)
        motor = {"force": grip.force or MAX_FORCE, "maxVelocity": SPEED / 2, "physicsClientId": self._client}
        for finger in self._fingers:
            bullet.setJointMotorControl2(self._body, finger, bullet.POSITION_CONTROL, grip.width / 2, **motor)
        iterations = SQUEEZING_ITERATIONS if grip.force else FREE_ITERATIONS
        bullet.setPhysicsEngineParameter(numSolverIterations=iterations, physicsClientId=self._client)

    def _prepare_to_grip(self) -> None:
        """Gear the fingers and firm up contacts. An arm that never uses its hand does not pay for this."""
        body, client, (left, right), origin = self._body, self._client, self._fingers, (0, 0, 0)
        gear = bullet.createConstraint(
            body, left, body, right, bullet.JOINT_GEAR, (1, 0, 0), origin, origin, physicsClientId=client
        )
        bullet.changeConstraint(gear, gearRatio=-1, erp=0.5, maxForce=GEAR_FORCE, physicsClientId=client)
        pad = {"lateralFriction": PAD_FRICTION, "spinningFriction": PAD_TWIST_FRICTION, "frictionAnchor": True}
        for finger in self._fingers:
            bullet.changeDynamics(body, finger, **pad, physicsClientId=client)
        bullet.setPhysicsEngineParameter(**CONTACT_CORRECTION, physicsClientId=client)
        self._prepared = True

    def sense(self, time: float) -> HandState:
        """Bring the state up to a time, s, that the physics has reached."""
        if not self._prepared:
            return self.state
        width = sum(state[0] for state in bullet.getJointStates(self._body, self._fingers, self._client))
        width = min(max(width, 0.0), HAND_OPEN)
        if abs(width - self._mark[1]) > SETTLE_DISTANCE:
            self._mark = (time, width)
        grip, done, error = self._grip, self.state.done, self.state.error
        if self._running and time - self._mark[0] >= SETTLE_TIME:
            self._running, done, error = False, grip.serial, blockage(grip, width)
        grasping = not self._running and is_held_apart(grip, width) and self._both_touch()
        self.state = HandState(width, done, grasping, error)
        return self.state

    def _both_touch(self) -> bool:
        touching = {point[3] for point in bullet.getContactPoints(self._body, physicsClientId=self._client)}
        return touching.issuperset(self._fingers)
