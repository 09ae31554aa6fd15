"""A simulated FR3 that speaks the real arm's protocol on loopback: `python -m surehand.drivers.rehearsal`.

The protocol and the physics are franky-sim's. Some of what is overridden here is private, so its version is pinned.
"""

import argparse
import select
import signal
import socket
import sys
import time
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np
from franky_sim.franka_gripper_protocol import GripperCommandStatus
from franky_sim.franka_gripper_server import FrankaGripperServer
from franky_sim.franka_robot_server import FrankaRobotServer
from franky_sim.franka_robot_state import FrankaRobotState
from franky_sim.franka_server import BaseCommand
from franky_sim.mujoco_simulator import FrankaMujocoRobot, MujocoSimulator

from surehand.drivers.backend import is_loopback
from surehand.errors import BAD_INPUT, InputError
from surehand.messages import HAND_OPEN, JOINTS, Array
from surehand.settings import READY

STEP = 0.001  # s
DAMPING = (450.0, 450.0, 350.0, 350.0, 100.0, 100.0, 60.0)  # N m s/rad; with the stock values joint 7 chatters
FLANGE = np.array([0.0, 0.0, 0.107])  # m, in the frame of joint 7
FINGER_STIFFNESS = 4000.0  # N/m; with the stock value a move ends 1.5 mm short
CLIENT_PATIENCE = 1.0  # s without an answer, after which a motion is ended
CATCH_UP = 0.002  # s of lateness that is made up for; more would reach the client as a burst


class ServoedArm(FrankaMujocoRobot):
    """Holds a desired position in every mode, as the real arm does, and works out only the state that is used."""

    def __init__(self, start: Sequence[float]) -> None:
        super().__init__(start, HAND_OPEN, kv=DAMPING)
        self._kp_hand = np.full(2, FINGER_STIFFNESS)
        self.wanted = np.array(start)
        self.wanted_velocity: Array = np.zeros(JOINTS)
        self._wanted_acceleration: Array = np.zeros(JOINTS)
        self._wanted_torque: Array = np.zeros(JOINTS)
        self._template: FrankaRobotState | None = None

    @property
    def position(self) -> Array:
        return self.data.qpos[:JOINTS]

    @property
    def velocity(self) -> Array:
        return self.data.qvel[:JOINTS]

    def joint_velocity_control(self, target_dq: Array, has_new_command: bool = True) -> None:
        self._wanted_acceleration = (target_dq - self.wanted_velocity) / STEP
        self._track(self.wanted + STEP * target_dq, target_dq)

    def joint_position_control(self, target_q: Array, has_new_command: bool = True) -> None:
        self._wanted_acceleration = np.zeros(JOINTS)
        self._track(target_q, np.zeros(JOINTS))

    def torque_control(self, torques: Array, has_new_command: bool = True) -> None:
        """A client's own controller. It limits its torque's rate by what the state says that it last asked for."""
        self.wanted, self.wanted_velocity, self._wanted_torque = self.position.copy(), np.zeros(JOINTS), torques
        super().torque_control(torques, has_new_command)

    def _track(self, position: Array, velocity: Array) -> None:
        self.wanted, self.wanted_velocity, self._wanted_torque = position, velocity, np.zeros(JOINTS)
        super().torque_control(self.kp * (position - self.position) + self.kv * (velocity - self.velocity))

    def set_load(self, load_mass: float, F_x_Cload: tuple[float, ...], load_inertia: tuple[float, ...]) -> None:
        """Also hang the load on the arm, which would otherwise push up against a weight that is not there."""
        super().set_load(load_mass, F_x_Cload, load_inertia)
        self.hang("load", load_mass, F_x_Cload)
        self._template = None

    def hang(self, name: str, mass: float, centre: Sequence[float]) -> None:
        """Give one of the bodies on the flange a mass, kg, and a centre in the flange's frame, m."""
        body = self.model.body(name)
        body.mass[:], body.pos[:] = mass, FLANGE + centre
        mujoco.mj_setConst(self.model, mujoco.MjData(self.model))

    def _post_step(self) -> None:
        """franky-sim's Cartesian poses and derivatives cost most of a step, so they are worked out only on a change."""
        if self._template is None:
            super()._post_step()
            self._template = super().state

    @property
    def state(self) -> FrankaRobotState:
        return (self._template or FrankaRobotState()).replace(
            q=self.position.tolist(),
            dq=self.velocity.tolist(),
            tau_J=self._applied_torques.tolist(),
            tau_J_d=self._wanted_torque.tolist(),
            q_d=self.wanted.tolist(),
            dq_d=self.wanted_velocity.tolist(),
            ddq_d=self._wanted_acceleration.tolist(),
        )


class HandServer(FrankaGripperServer):
    """Answers the command that a stop cuts short, for which libfranka would otherwise wait for ever."""

    def stop(self, command_id: int, tcp_socket: socket.socket) -> None:
        if self._pending_command_id is not None:
            pending = (self._pending_tcp_socket, self._pending_command_type, self._pending_command_id)
            BaseCommand.send_response(*pending, GripperCommandStatus.kAborted, b"", "H", "H")
        super().stop(command_id, tcp_socket)


class PatientServer(FrankaRobotServer):
    """Waits for each control packet, so that a busy computer slows the arm's clock and loses no packets."""

    _answered_motion = 0

    def _bind_children(self, hostname: str) -> None:
        super()._bind_children(hostname)
        self.gripper_server.__class__ = HandServer  # franky-sim offers no way to choose the class

    def _handle_udp_command(self, command_data: bytes) -> None:
        super()._handle_udp_command(command_data)
        self._answered_motion = self.current_motion_id

    def _reset_state(self) -> None:
        super()._reset_state()
        self._answered_motion = 0

    def await_client(self) -> None:
        if self.current_motion_id and self.current_motion_id == self._answered_motion:
            sockets = [self._FrankaServer__udp_socket, self._tcp_socket]
            if not select.select(sockets, [], [], CLIENT_PATIENCE)[0]:
                self.stop_motion()


class Rehearsal:
    """One arm with a hand, at a loopback address. It has no reflexes, limit checks or contacts."""

    server_class = PatientServer
    flange_bodies: tuple[str, ...] = ("load",)

    def __init__(self, address: str, start: Sequence[float] = READY) -> None:
        if not is_loopback(address):
            raise InputError(f"address: {address!r} is not a loopback address, 127.x.y.z")
        self.arm = ServoedArm(start)
        self.running = True
        self._simulator = simulator = MujocoSimulator()
        simulator.init()
        simulator.add_robot()
        simulator._robots[0] = self.arm
        self._edit_scene(simulator.scene)
        self.server = self.server_class(self.arm, [address])
        try:
            self.server.init()
        except OSError:
            raise InputError(f"address: {address} is in use; end that rehearsal or choose another") from None
        simulator.start()

    def _edit_scene(self, scene: ElementTree.Element) -> None:
        for parent in list(scene.iter()):
            for unused in [*parent.findall("geom"), *parent.findall("asset")]:  # nothing is drawn or touched
                parent.remove(unused)
        (wrist,) = scene.findall(".//body[@name='robot0_fr3_link7']")
        for name in self.flange_bodies:
            body = ElementTree.SubElement(wrist, "body", name=name, pos=" ".join(map(str, FLANGE)))
            ElementTree.SubElement(body, "inertial", pos="0 0 0", mass="1e-6", diaginertia="1e-6 1e-6 1e-6")

    def step(self) -> None:
        """Take the client's commands, advance by a millisecond and send the state."""
        self.server.await_client()
        self.server.process_commands()
        self._simulator.step()
        self.server.send_state()

    def run(self) -> None:
        """Step in real time while `running` is true, then close the sockets."""
        due = time.monotonic()
        try:
            while self.running:
                self.step()
                now = time.monotonic()
                due = max(due + STEP, now - CATCH_UP)
                if due > now:
                    time.sleep(due - now)
        finally:
            self.server.reset_state()
            self.server.cleanup()


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description="Serve a simulated FR3 to rehearse the hardware launch against.")
    parser.add_argument("--address", default="127.0.0.1", help="a loopback address (default: %(default)s)")
    address = parser.parse_args(arguments).address
    try:
        rehearsal = Rehearsal(address)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT

    def end(*_: Any) -> None:
        rehearsal.running = False

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, end)
    print(f"A simulated FR3 is ready at {address}", flush=True)
    rehearsal.run()
    return 0


if __name__ == "__main__":
    sys.exit(main())
