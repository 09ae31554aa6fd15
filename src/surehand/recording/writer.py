"""Writes a bag that survives its writer: each message goes straight to the file, with no chunks to lose."""

import logging
import os
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from mcap.writer import Writer
from ruamel.yaml import YAML

from surehand.errors import InputError
from surehand.messages import ArmState, Verdict
from surehand.recording.format import INFO, JOINT_STATES, STATE, TYPES, VERDICT, Info, fields_of, typestore
from surehand.robot.arm import Arm

SYNC_PERIOD = 0.5  # s between writes to the disk itself, against a loss of power
FILE = "run_0.mcap"


class Recorder:
    """Makes a new bag in the folder `record`. After that nothing raises: a failure ends the recording, in `error`.

    Times are nanoseconds. Topics are named without the stack's namespace.
    """

    def __init__(self, arm: Arm) -> None:
        self.error = ""
        self._arm = arm
        self._channels: dict[str, tuple[int, str]] = {}
        self._counts: Counter[str] = Counter()
        self._first = self._last = 0
        self._synced = time.monotonic()
        parent = Path(arm.settings.record)
        try:
            parent.mkdir(parents=True, exist_ok=True)
            self.folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=parent))
            self.folder.chmod(parent.stat().st_mode)
            self._file = (self.folder / FILE).open("xb")
            self._writer = Writer(self._file, use_chunking=False)
            self._writer.start(profile="ros2", library="surehand")
            self._describe()
        except OSError as error:
            raise InputError(f"record: {parent}: {error.strerror}") from None

    def write_raw(self, topic: str, kind: str, data: bytes, stamp: int) -> None:
        """Add a message of type `kind` that is already serialised."""
        if self.error:
            return
        if not self._first:
            self._first = stamp
            info = typestore().types[TYPES[INFO]](Info(settings=self._arm.settings).model_dump_json())
            self.write_raw(INFO, TYPES[INFO], bytes(typestore().serialize_cdr(info, TYPES[INFO])), stamp)
        with self._ending_on_failure():
            if topic not in self._channels:
                definition = typestore().generate_msgdef(kind, ros_version=2)[0]
                schema = self._writer.register_schema(kind, "ros2msg", definition.encode())
                channel = self._writer.register_channel(f"/{topic}", "cdr", schema, {"offered_qos_profiles": ""})
                self._channels[topic] = channel, kind
            self._writer.add_message(self._channels[topic][0], stamp, data, stamp)
            self._file.flush()
            self._counts[topic] += 1
            self._last = max(self._last, stamp)
            if time.monotonic() - self._synced > SYNC_PERIOD:
                os.fsync(self._file.fileno())
                self._describe()
                self._synced = time.monotonic()

    def write(self, topic: str, stamp: int, **fields: Any) -> None:
        """Add a message on one of our topics, from its fields other than the header."""
        store, kind = typestore(), TYPES[topic]
        moment = store.types["builtin_interfaces/msg/Time"](*divmod(stamp, 10**9))
        message = store.types[kind](header=store.types["std_msgs/msg/Header"](moment, self._arm.base_frame), **fields)
        self.write_raw(topic, kind, bytes(store.serialize_cdr(message, kind)), stamp)

    def write_tick(self, state: ArmState, verdict: Verdict, stamp: int) -> None:
        self.write(STATE, stamp, **fields_of(state))
        self.write(VERDICT, stamp, **fields_of(verdict))
        self.write(
            JOINT_STATES,
            stamp,
            name=self._arm.joint_names + self._arm.finger_names,
            position=np.r_[state.position, [state.hand.width / 2] * 2],
            velocity=np.r_[state.velocity, 0.0, 0.0],
            effort=np.empty(0),
        )

    def close(self) -> None:
        if not self.error:
            with self._ending_on_failure():
                self._writer.finish()
                self._file.flush()
                self._describe()
        with suppress(OSError):  # already reported
            self._file.close()

    @contextmanager
    def _ending_on_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = f"the recording in {self.folder} has ended: {error.strerror}"
            logging.getLogger(__name__).error(self.error)

    def _describe(self) -> None:
        """Replace metadata.yaml, which is what makes the folder a bag for `ros2 bag`."""
        topics = [
            {
                "topic_metadata": {
                    "name": f"/{topic}",
                    "type": kind,
                    "serialization_format": "cdr",
                    "offered_qos_profiles": "",
                },
                "message_count": self._counts[topic],
            }
            for topic, (_, kind) in self._channels.items()
        ]

        def extent() -> dict[str, Any]:
            return {
                "starting_time": {"nanoseconds_since_epoch": self._first},
                "duration": {"nanoseconds": self._last - self._first},
                "message_count": self._counts.total(),
            }

        information = extent() | {
            "version": 5,
            "storage_identifier": "mcap",
            "relative_file_paths": [FILE],
            "files": [{"path": FILE} | extent()],
            "topics_with_message_count": topics,
            "compression_format": "",
            "compression_mode": "",
        }
        partial = self.folder / ".metadata.partial"
        YAML().dump({"rosbag2_bagfile_information": information}, partial)
        partial.replace(self.folder / "metadata.yaml")
