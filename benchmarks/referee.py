"""Judges a run from the simulator's true state, with Pinocchio and coal on the URDF's own meshes.

It shares no geometry code with the planner or the gate.
"""

import coal
import numpy as np
import pinocchio as pin

from surehand.drivers.bullet import BulletBackend
from surehand.messages import Array
from surehand.robot.arm import Arm
from surehand.robot.hulls import collision_model
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Obstacle, Scene

ROUNDING = 1e-9  # rad, for an arm that starts exactly on a limit
STEP = 0.0025  # s between records
ACCELERATION_STEPS = 8  # of the simulator, over which acceleration is taken


def coal_shape(obstacle: Obstacle) -> tuple[coal.CollisionGeometry, pin.SE3]:
    if obstacle.box:
        shape = coal.Box(*obstacle.box.size)
    elif obstacle.cylinder:
        shape = coal.Cylinder(obstacle.cylinder.radius, obstacle.cylinder.height)
    elif obstacle.mesh:
        shape = coal.BVHModelOBBRSS()
        shape.beginModel(0, 0)
        for corners in np.array(obstacle.mesh.vertices)[np.array(obstacle.mesh.triangles)]:
            shape.addTriangle(*corners)
        shape.endModel()
    else:
        shape = coal.Sphere(obstacle.sphere.radius)
    return shape, pin.XYZQUATToSE3(np.r_[obstacle.position, obstacle.orientation])


class Referee:
    def __init__(self, arm: Arm, scene: Scene, hulls: bool = False, itself: bool = True) -> None:
        """With `hulls`, each mesh is replaced by its convex hull. Without `itself`, self-collision is ignored."""
        self.arm, self.geometry = arm, collision_model(arm)
        links = [item.parentJoint for item in self.geometry.geometryObjects]
        for item in self.geometry.geometryObjects:
            if hulls and not isinstance(item.geometry, coal.Box):
                mesh = item.geometry.clone()
                mesh.buildConvexHull(True, "Qt")
                item.geometry = mesh.convex
        for b, outer in enumerate(links):
            for a, inner in enumerate(links[:b]):
                if itself and outer - inner >= 2:
                    self.geometry.addCollisionPair(pin.CollisionPair(a, b))
        self._movers = {len(links) + index: each for index, each in enumerate(scene.scene) if any(each.velocity)}
        shapes = [(*coal_shape(obstacle), 1) for obstacle in scene.scene]
        if scene.floor:
            shapes.append((coal.Box(10, 10, 1), pin.SE3(np.eye(3), np.array([0, 0, -0.5])), 2))
        for index, (shape, placement, first_link) in enumerate(shapes):
            added = self.geometry.addGeometryObject(pin.GeometryObject(f"obstacle{index}", 0, placement, shape))
            for piece in np.flatnonzero(np.array(links) >= first_link):
                self.geometry.addCollisionPair(pin.CollisionPair(int(piece), added))
        self._data, self._geometry_data = arm.model.createData(), self.geometry.createData()
        self.positions: list[Array] = []
        self.velocities: list[Array] = []
        self.pressed = False

    def watch(self, backend: BulletBackend) -> None:
        """Record every step of the physics. It holds bodies apart, so its contact forces count as well as overlaps."""

        def record(position: Array, velocity: Array) -> None:
            self.positions.append(position)
            self.velocities.append(velocity)
            self.pressed = self.pressed or backend.is_pressing()

        backend.on_step = record

    def touches(self, position: Array) -> bool:
        return pin.computeCollisions(self.arm.model, self._data, self.geometry, self._geometry_data, position, True)

    def clearance(self, position: Array) -> float:
        """The least distance, m, to an obstacle, the floor or the arm itself."""
        nearest = pin.computeDistances(self.arm.model, self._data, self.geometry, self._geometry_data, position)
        return self._geometry_data.distanceResults[nearest].min_distance

    def tcp(self, position: Array) -> pin.SE3:
        pin.framesForwardKinematics(self.arm.model, self._data, position)
        hand = self._data.oMf[self.arm.model.getFrameId(f"{self.arm.name}_hand_tcp")]
        return hand * pin.SE3(np.eye(3), np.array(self.arm.settings.tool.offset))

    def goal_at(self, position: Array, **options: float) -> Goal:
        pose = pin.SE3ToXYZQUAT(self.tcp(position))
        return Goal(position=tuple(pose[:3]), orientation=tuple(pose[3:]), **options)

    def miss(self, goal: Goal, position: Array) -> tuple[float, float]:
        """The TCP's distance from a pose goal, in m and degrees."""
        error = pin.XYZQUATToSE3(np.r_[goal.position, goal.orientation]).actInv(self.tcp(position))
        return float(np.linalg.norm(error.translation)), float(np.degrees(np.linalg.norm(pin.log3(error.rotation))))

    def contact(self) -> bool:
        """Whether the recorded run touched anything. It is checked again after every milliradian."""
        last = np.full(7, np.inf)
        for step, position in enumerate(self.positions, start=1):
            for index, mover in self._movers.items():
                moved = np.array(mover.position) + step * STEP * np.array(mover.velocity)
                self.geometry.geometryObjects[index].placement.translation = moved
            if self._movers or np.abs(position - last).max() > 1e-3 or position is self.positions[-1]:
                last = position
                if self.touches(position):
                    return True
        return self.pressed

    def broken_limit(self) -> str:
        """The first kind of limit that the recorded run broke."""
        spec, q, dq = self.arm.spec, np.array(self.positions), np.array(self.velocities)
        if (np.abs(q - q.clip(spec.lower, spec.upper)) > ROUNDING).any():
            return "position"
        allowed = np.broadcast_to(spec.velocity, q.shape)
        for taper in spec.tapers:
            room = np.maximum(0, np.where(dq > 0, taper.upper - q, q - taper.lower))
            allowed = np.minimum(allowed, np.maximum(0.01, np.sqrt(2 * room * taper.deceleration) - taper.offset))
        if (np.abs(dq) > allowed).any():
            return "velocity"
        change = np.abs(dq[ACCELERATION_STEPS:] - dq[:-ACCELERATION_STEPS])
        if (change > np.array(spec.acceleration) * ACCELERATION_STEPS * STEP).any():
            return "acceleration"
        frame = self.arm.model.getFrameId(f"{self.arm.name}_hand_tcp")
        for position, velocity in zip(q[::4], dq[::4], strict=True):
            twist = pin.computeFrameJacobian(self.arm.model, self._data, position, frame) @ velocity
            if (np.linalg.norm(twist.reshape(2, 3), axis=1) > spec.hand_speed).any():
                return "hand speed"
        return ""
