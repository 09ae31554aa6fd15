"""Reads anyone's bag that has JointState topics for the state and for the velocity command."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from surehand.errors import InputError
from surehand.learning.logs import Log
from surehand.messages import JOINTS, Array
from surehand.recording.format import JOINT_STATE
from surehand.recording.reader import messages
from surehand.schema import unknown

ARM_JOINT = re.compile(r"(?<!finger_)joint_?([1-7])$")
COMMAND_WORDS = re.compile("command|cmd|desired|target|policy")


def read_joint_states(path: Path, robot: str, state_topic: str | None, command_topic: str | None) -> Log:
    """Joints are found by name. A topic that is not given is found by its name, if only one can be meant."""
    found = messages(path, lambda _, kind: kind == JOINT_STATE)
    topics = {
        topic: of_arm
        for topic, each in found.items()
        if (of_arm := [pair for pair in each if any(map(ARM_JOINT.search, pair[1].name))])
    }
    if not topics:
        raise InputError("it has no JointState topic with joints named like panda_joint1…7")
    commands = [topic for topic in topics if COMMAND_WORDS.search(topic) and topic != state_topic]
    command_topic = _chosen("--command-topic", command_topic, commands, list(topics))
    others = [topic for topic in topics if topic != command_topic and topic not in commands]
    state_topic = _chosen("--state-topic", state_topic, others, list(topics))
    # The two topics must be on one clock, and commands are often sent with no stamp.
    stamped = all(message.header.stamp.sec or message.header.stamp.nanosec for _, message in topics[command_topic][1:])
    stamped &= all(message.header.stamp.sec or message.header.stamp.nanosec for _, message in topics[state_topic][1:])
    times, states = _table(state_topic, topics[state_topic], ("position", "velocity"), robot, stamped)
    command_times, command = _table(command_topic, topics[command_topic], ("velocity",), robot, stamped)
    origin = times[:1].sum()
    return Log((times - origin) / 1e9, states[:, :JOINTS], states[:, JOINTS:], (command_times - origin) / 1e9, command)


def _chosen(option: str, given: str | None, likely: Sequence[str], topics: Sequence[str]) -> str:
    if given is None and len(likely) == 1:
        return likely[0]
    if given is None:
        raise InputError(f"say with {option} which of its JointState topics is meant: {', '.join(topics)}")
    if (name := f"/{given.lstrip('/')}") not in topics:
        raise InputError(f"{option}: {unknown('JointState topic', given, topics)}")
    return name


def _table(
    topic: str, pairs: Sequence[tuple[int, Any]], fields: Sequence[str], robot: str, stamped: bool
) -> tuple[Any, Array]:
    """(n,) rising times in ns, and the (n, 7 × fields) values. A sample that is not finite is a gap."""
    rows = {}
    for logged, message in pairs:
        order = _order(topic, message.name, robot)
        for field in fields:
            if len(getattr(message, field)) <= max(order):
                raise InputError(f"{topic}: a message has no {field} for the arm's joints")
        row = np.concatenate([getattr(message, field)[order] for field in fields])
        if np.isfinite(row).all():
            rows[message.header.stamp.sec * 10**9 + message.header.stamp.nanosec if stamped else logged] = row
    times = sorted(rows)
    return np.array(times, np.int64), np.reshape([rows[time] for time in times], (-1, JOINTS * len(fields)))


def _order(topic: str, names: Sequence[str], robot: str) -> list[int]:
    joints = sorted((int(match[1]), place) for place, name in enumerate(names) if (match := ARM_JOINT.search(name)))
    if [number for number, _ in joints] != list(range(1, JOINTS + 1)):
        raise InputError(f"{topic}: expected joints 1 to 7 of one arm, got {', '.join(names)}")
    if (other := "fr3" if robot == "panda" else "panda") in names[joints[0][1]]:
        raise InputError(f"{topic}: its joints are those of a {other}, not a {robot}; give --robot {other}")
    return [place for _, place in joints]
