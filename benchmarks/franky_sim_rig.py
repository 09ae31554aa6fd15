"""The rehearsal arm in a child process, with faults to inject and its true motion on record.

    with Rig() as rig:
        backend = FrankyBackend(Arm(rig.settings()))
        rig.reflex()

franky-sim has no faults of its own. Each one here copies what libfranka's source expects of a real arm.
"""

import multiprocessing
import secrets
import struct
import subprocess
import sys
import time
from collections import deque
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import numpy as np
from franky_sim import franka_robot_protocol as protocol
from franky_sim.franka_robot_protocol import MoveStatus, RobotMode
from franky_sim.franka_server import BaseCommand, ConnectCommand

from surehand.drivers.rehearsal import PatientServer, Rehearsal
from surehand.messages import HAND_OPEN
from surehand.settings import READY, Settings

HISTORY = 120_000  # steps of 1 ms
TIMEOUT = 60.0  # s
TCP_IN_FLANGE = (0.0, 0.0, 0.1034)
CARTESIAN_REFLEX = 7  # its place among the arm's 41 error flags
NO_ERRORS = (False,) * 41


class History(NamedTuple):
    """The true motion, a row for each millisecond of the arm's time. Joint arrays are (steps, 7)."""

    time: np.ndarray  # the arm's, s
    host_time: np.ndarray  # time.monotonic(), which all processes of a machine share
    position: np.ndarray
    velocity: np.ndarray
    commanded: np.ndarray  # the velocity that the client's 1 kHz loop asked for


def free_address():
    """A loopback address that no parallel run is likely to draw."""
    return "127." + ".".join(str(1 + secrets.randbelow(254)) for _ in range(3))


def hardware_settings(address, **changes):
    """Settings for the arm at a loopback address. The long link timeout allows for a busy machine."""
    link = {"hardware.robot_ip": address, "hardware.realtime": False, "gate.link_timeout": 2.0}
    return Settings().override({"robot": "fr3", "backend": "franky", **link, **changes})


class Ticker:
    """The driver's loop around any back end. A simulator that is not `paced` runs as fast as it can."""

    def __init__(self, backend, period, paced=True):
        self.backend, self.period, self.paced = backend, period, paced
        self.time = 0.0

    def tick(self, velocity=None):
        """Wait for the next tick, read the arm, and send a velocity unless it is None."""
        self.time += self.period
        if self.paced:
            while (wait := self.time - self.backend.clock()) > 0:
                time.sleep(wait)
            self.time = max(self.time, self.backend.clock() // self.period * self.period)
        reading = self.backend.read(self.time)
        if velocity is not None:
            self.backend.send(np.array(velocity, dtype=float))
        return reading

    def run(self, seconds, velocity=None):
        """Tick for a span of the arm's time, and return the last reading."""
        end = self.time + seconds - 1e-9
        return self.until(lambda _: self.time >= end, velocity)

    def until(self, condition, velocity=None):
        """Tick until a reading meets a condition, and return it."""
        deadline = time.monotonic() + TIMEOUT
        while not condition(reading := self.tick(velocity)):
            assert time.monotonic() < deadline, f"waited in vain; the last reading was {reading}"
        return reading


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
    """The child's side. `Rig` calls its public methods by name."""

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
        stamps = (arm.data.time, time.monotonic())
        self._history.append(np.concatenate((stamps, arm.position, arm.velocity, arm.wanted_velocity)))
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
        self._object_width = width

    def drop_hand_link(self):
        self.server.gripper_server.reset_state()

    def delay_load(self, seconds):
        self._load_delay = seconds

    def now(self):
        return self.arm.data.time

    def history(self, since):
        count = max(1, round((self.now() - since) * 1000) + 1)
        return np.array([self._history[-back] for back in range(min(count, len(self._history)), 0, -1)])

    def reflex(self):
        self.server.errors = tuple(index == CARTESIAN_REFLEX for index in range(41))
        self.server.mode = RobotMode.kReflex
        self.server.abort(MoveStatus.kReflexAborted)
        return self.now()

    def set_mode(self, name):
        self.server.mode, self.server.errors = name and RobotMode[f"k{name}"], NO_ERRORS
        if name:
            self.server.abort(MoveStatus.kPreempted)
        return self.now()

    def silence(self, silent):
        self.server.silent = silent
        if silent and self.server.current_motion_id:
            self.reflex()
        return self.now()

    def pause(self, seconds):
        time.sleep(seconds)

    def push(self, torque):
        self._push = np.array(torque, dtype=float)
        return self.now()

    def set_payload(self, mass):
        self.arm.hang("payload", mass, TCP_IN_FLANGE)
        return self.now()

    def restore(self):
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
        self._version = version

    def set_end_effector(self, offset):
        transform = np.eye(4)
        transform[:3, 3] = offset
        self.arm.set_NE_T_EE(tuple(transform.ravel(order="F")))
        self.arm._template = None

    def status(self):
        server = self.server
        return {
            "connected": server.tcp_connected,
            "in_control": bool(server.current_motion_id),
            "motions": server.motions,
            "load": (self.arm.m_load, self.arm.F_x_Cload),
            "thresholds": self._thresholds,
        }


class Rig:
    """The parent's side. Each fault returns the arm's time, s, at which it took effect."""

    def __init__(self, start=READY):
        self.address = free_address()
        self._pipe, theirs = multiprocessing.Pipe()
        command = [sys.executable, Path(__file__), str(theirs.fileno()), self.address, *map(str, start)]
        self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()], start_new_session=True)
        theirs.close()
        self.now()

    def _call(self, name, *arguments):
        self._pipe.send((name, arguments))
        if not self._pipe.poll(TIMEOUT):
            raise TimeoutError(f"the rig did not answer {name}")
        return self._pipe.recv()

    def settings(self, **changes):
        return hardware_settings(self.address, **changes)

    def now(self):
        """The arm's time, s."""
        return self._call("now")

    def history(self, since=0.0):
        """The motion from a time of the arm until now, or its last two minutes."""
        rows = self._call("history", since)
        return History(rows[:, 0], rows[:, 1], *np.split(rows[:, 2:], 3, axis=1))

    def status(self):
        """Whether a client is `connected` and `in_control`, how many `motions` began, the `load` and `thresholds`."""
        return self._call("status")

    def reflex(self):
        """Abort with a cartesian_reflex, which lasts until the client asks for error recovery."""
        return self._call("reflex")

    def set_mode(self, name):
        """Enter "UserStopped", "Guiding" or "Other", which ends any motion. None returns to normal."""
        return self._call("set_mode", name)

    def user_stop(self, pressed=True):
        return self.set_mode("UserStopped" if pressed else None)

    def silence(self, silent=True):
        """Cut the link, or mend it. A moving arm stops by reflex."""
        return self._call("silence", silent)

    def pause(self, seconds):
        """Halt the arm's time, as a busy machine does."""
        self._call("pause", seconds)

    def push(self, torque):
        """Hold an outside torque, (7,) in N m, on the joints."""
        return self._call("push", torque)

    def set_payload(self, mass):
        """Hang an undeclared mass, kg, on the TCP."""
        return self._call("set_payload", mass)

    def set_server_version(self, version):
        """Refuse new clients as an arm of another server version does. None accepts them again."""
        self._call("set_server_version", version)

    def set_end_effector(self, offset):
        """Move the TCP that the arm reports by (3,) m, as a change in Desk does."""
        self._call("set_end_effector", offset)

    def put_between_fingers(self, width):
        """Stop the fingers at a width, m, as an object does. 0 takes it away."""
        self._call("put_between_fingers", width)

    def drop_hand_link(self):
        """Close the hand's connection, and leave the arm's."""
        self._call("drop_hand_link")

    def delay_load(self, seconds):
        """Take this long over each new load."""
        self._call("delay_load", seconds)

    def restore(self):
        """Drop the client, undo every fault and put the arm back at its start. Quicker than a new rig."""
        self._call("restore")

    def close(self):
        self._pipe.close()
        try:
            self._process.wait(TIMEOUT)
        finally:
            self._process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


if __name__ == "__main__":
    descriptor, address, *start = sys.argv[1:]
    FaultyArm(Connection(int(descriptor)), address, [float(value) for value in start]).run()
