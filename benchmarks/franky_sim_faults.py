"""The rehearsal arm with faults to inject and its true motion on record. `franky_sim_rig.Rig` runs it as a program.

franky-sim has no faults of its own. Each one here copies what libfranka's source expects of a real arm.
"""

import struct
import sys
import time
from collections import deque
from multiprocessing.connection import Connection

import numpy as np
from franky_sim import franka_robot_protocol as protocol
from franky_sim.franka_robot_protocol import MoveStatus, RobotMode
from franky_sim.franka_server import BaseCommand, ConnectCommand

from surehand.drivers.rehearsal import PatientServer, Rehearsal
from surehand.messages import HAND_OPEN

HISTORY = 120_000  # steps of 1 ms
TCP_IN_FLANGE = (0.0, 0.0, 0.1034)
CARTESIAN_REFLEX = 7  # its place among the arm's 41 error flags
NO_ERRORS = (False,) * 41


class FaultyServer(PatientServer):
    mode = None  # stands in for Idle or Move
    errors = NO_ERRORS
    silent = False
    motions = 0

    def start_motion(self, *arguments):
        if self.mode is not None:
            raise RuntimeError(f"no motion can start in mode {self.mode.name}")
        self.motions += 1
        super().start_motion(*arguments)

    def abort(self, status):
        if motion := self.current_motion_id:
            self.stop_motion(send_preemption_signal=False)
            BaseCommand.send_response(self._tcp_socket, protocol.RobotCommand.kMove, motion, status)
            self.reset_current_motion_id()

    def process_commands(self):
        if self.silent:
            self._post_process_commands()  # the servo alone
        else:
            super().process_commands()

    def send_state(self):
        if not self.silent:
            super().send_state()

    @property
    def robot_state(self):
        state = super().robot_state
        if self.mode is None:
            return state
        return state.replace(robot_mode=self.mode, errors=self.errors, reflex_reason=self.errors)


class FaultyArm(Rehearsal):
    """A call of any public method comes through the pipe, and is answered between two steps."""

    server_class = FaultyServer
    flange_bodies = ("load", "payload")

    def __init__(self, pipe, address, start):
        super().__init__(address, start)
        self._pipe = pipe
        self._history = deque(maxlen=HISTORY)
        self._push = np.zeros(7)
        self._thresholds = None
        self._version = None
        self._object_width = 0.0
        self._load_delay = 0.0
        self._simulator.register_pre_step_callback(self._apply_push)
        self._intercept(protocol.AutomaticErrorRecoveryCommand, self._clear_reflex)
        self._intercept(protocol.SetCollisionBehaviorCommand, self._note_thresholds)
        self._intercept(protocol.SetLoadCommand, self._take_time_over_load)
        self._intercept(ConnectCommand, self._refuse_version)

    @staticmethod
    def _intercept(command_class, first):
        """Run `first` on each such command, then franky-sim's handler unless `first` has answered."""
        handle = command_class.handle
        command_class.handle = lambda command, *more, **named: first(command) or handle(command, *more, **named)

    def _clear_reflex(self, _):
        if self.server.mode == RobotMode.kReflex:
            self.server.mode, self.server.errors = None, NO_ERRORS

    def _note_thresholds(self, command):
        self._thresholds = (command.upper_torque_thresholds_nominal, command.upper_force_thresholds_nominal)

    def _take_time_over_load(self, _):
        assert not self.server.current_motion_id, "a real arm refuses a load while it is in control"
        time.sleep(self._load_delay)

    def _refuse_version(self, command):
        if self._version is not None:
            command.reply(1, struct.pack("<H", self._version))
        return self._version is not None

    def _apply_push(self, _):
        self.arm.data.qfrc_applied[:7] += self._push

    def step(self):
        super().step()
        arm = self.arm
        if arm.hand_width < self._object_width:
            self._set_fingers(self._object_width)
        self._history.append(np.concatenate(([arm.data.time], arm.position, arm.velocity, arm.wanted_velocity)))
        if round(arm.data.time * 1000) % 4 == 0 and self._pipe.poll():
            try:
                name, arguments = self._pipe.recv()
            except EOFError:  # the parent has closed the rig, or died
                self.running = False
            else:
                self._pipe.send(getattr(self, name)(*arguments))

    def _set_fingers(self, width):
        self.arm.data.qpos[self.arm._finger_qpos_addrs] = width / 2
        self.arm.data.qvel[self.arm._finger_dof_addrs] = 0.0

    def put_between_fingers(self, width):
        """Stop the fingers at a width, m, as an object does. 0 takes it away."""
        self._object_width = width

    def drop_hand_link(self):
        """Close the hand's connection, and leave the arm's."""
        self.server.gripper_server.reset_state()

    def delay_load(self, seconds):
        """Take this long over each new load."""
        self._load_delay = seconds

    def now(self):
        """The arm's time, s."""
        return self.arm.data.time

    def history(self, since):
        count = max(1, round((self.now() - since) * 1000) + 1)
        return np.array([self._history[-back] for back in range(min(count, len(self._history)), 0, -1)])

    def reflex(self):
        """Abort with a cartesian_reflex, which lasts until the client asks for error recovery."""
        self.server.errors = tuple(index == CARTESIAN_REFLEX for index in range(41))
        self.server.mode = RobotMode.kReflex
        self.server.abort(MoveStatus.kReflexAborted)

    def set_mode(self, name):
        """Enter "UserStopped", "Guiding" or "Other", which ends any motion. None returns to normal."""
        self.server.mode, self.server.errors = name and RobotMode[f"k{name}"], NO_ERRORS
        if name:
            self.server.abort(MoveStatus.kPreempted)

    def user_stop(self, pressed=True):
        self.set_mode("UserStopped" if pressed else None)

    def silence(self, silent=True):
        """Cut the link, or mend it. A moving arm stops by reflex."""
        self.server.silent = silent
        if silent and self.server.current_motion_id:
            self.reflex()

    def pause(self, seconds):
        """Halt the arm's time, as a busy machine does."""
        time.sleep(seconds)

    def push(self, torque):
        """Hold an outside torque, (7,) in N m, on the joints."""
        self._push = np.array(torque, dtype=float)

    def set_payload(self, mass):
        """Hang an undeclared mass, kg, on the TCP."""
        self.arm.hang("payload", mass, TCP_IN_FLANGE)

    def restore(self):
        """Drop the client, undo every fault and put the arm back at its start. Quicker than a new rig."""
        self.set_mode(None)
        self.silence(False)
        self.push(np.zeros(7))
        self.set_payload(0.0)
        self.set_server_version(None)
        self.set_end_effector(np.zeros(3))
        self.put_between_fingers(0.0)
        self.delay_load(0.0)
        self.drop_hand_link()
        self._set_fingers(HAND_OPEN)
        self.arm.set_hand_goal(HAND_OPEN, 0.1, 70.0)
        self.server.motions = 0
        self.arm.set_load(0.0, (0.0,) * 3, (0.0,) * 9)
        self.arm.position[:], self.arm.velocity[:] = self.arm.initial_q, 0.0
        self.server.reset_state()

    def set_server_version(self, version):
        """Refuse new clients as an arm of another server version does. None accepts them again."""
        self._version = version

    def set_end_effector(self, offset):
        """Move the TCP that the arm reports by (3,) m, as a change in Desk does."""
        transform = np.eye(4)
        transform[:3, 3] = offset
        self.arm.set_NE_T_EE(tuple(transform.ravel(order="F")))
        self.arm._template = None

    def status(self):
        """Whether a client is `connected` and `in_control`, how many `motions` began, the `load` and `thresholds`."""
        server = self.server
        return {
            "connected": server.tcp_connected,
            "in_control": bool(server.current_motion_id),
            "motions": server.motions,
            "load": (self.arm.m_load, self.arm.F_x_Cload),
            "thresholds": self._thresholds,
        }


if __name__ == "__main__":
    descriptor, address, *start = sys.argv[1:]
    FaultyArm(Connection(int(descriptor)), address, [float(value) for value in start]).run()
