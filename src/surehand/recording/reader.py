"""Reads bags. `read_run` is the entry point for one of ours, and `messages` for anyone's."""

import logging
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcap import records
from mcap.exceptions import EndOfFile
from mcap.stream_reader import StreamReader
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from surehand.errors import InputError
from surehand.messages import ArmState, Verdict
from surehand.recording.format import INFO, MODEL, SCENE, STATE, TYPES, VERDICT, Info, typestore
from surehand.recording.records import from_message
from surehand.scene.world import World
from surehand.settings import Settings

Wanted = Callable[[str, str], bool]  # of a topic and its type
Messages = dict[str, list[tuple[int, Any]]]  # by topic, each with the time at which it was logged, ns


@dataclass(frozen=True)
class Run:
    """A recorded run. States and verdicts pair up by `session` and `tick`; a live one may miss some of either."""

    settings: Settings
    models: list[str]  # the hash of each model that was active, in order
    states: list[ArmState]
    verdicts: list[Verdict]
    scenes: list[World]  # each revision; its `time` is the arm's


def read_run(path: Path) -> Run:
    """A bag's folder or its .mcap file, whole or cut short. Raises an InputError if Surehand did not record it."""
    if (run := run_in(path)) is None:
        raise InputError(f"{path}: not recorded by Surehand: it has no topic /{INFO}")
    return run


def run_in(path: Path, topics: tuple[str, ...] = (MODEL, SCENE, STATE, VERDICT)) -> Run | None:
    """As `read_run`, but None for someone else's bag. What is not among `topics` is left empty."""
    found = messages(path, lambda topic, kind: topic[1:] in (INFO, *topics))

    def on(topic: str) -> list[Any]:
        return [message for _, message in found.get(f"/{topic}", []) if message.__msgtype__ == TYPES[topic]]

    if not on(INFO):
        return None
    return Run(
        Info.parse_json(on(INFO)[0].data, path).settings,
        [message.hash for message in on(MODEL)],
        [from_message(ArmState, message) for message in on(STATE)],
        [from_message(Verdict, message) for message in on(VERDICT)],
        [World.parse_json(message.world, path) for message in on(SCENE)],
    )


def is_bag(path: Path) -> bool:
    return path.suffix in (".mcap", ".db3", ".bag") or (path / "metadata.yaml").is_file()


def messages(path: Path, wanted: Wanted) -> Messages:
    """The wanted messages of a ROS 2 bag (MCAP or SQLite) or a ROS 1 bag."""
    files = [path] if path.suffix == ".mcap" else list(path.glob("*.mcap"))
    found: Messages = defaultdict(list)
    try:
        for stream in [_from_mcap(file, wanted) for file in files] or [_from_other(path, wanted)]:
            for topic, stamp, message in stream:
                found[topic].append((stamp, message))
    except Exception as error:  # the decoders and decompressors share no base class
        raise InputError(f"{path}: not a readable bag: {str(error) or type(error).__name__}") from None
    return {topic: sorted(each, key=lambda pair: pair[0]) for topic, each in found.items()}


def _from_mcap(file: Path, wanted: Wanted) -> Iterator[tuple[str, int, Any]]:
    """Front to back, by the file's own definitions: a crash leaves no index, and our messages may have changed."""
    store = get_typestore(Stores.EMPTY)
    schemas: dict[int, records.Schema] = {}
    channels: dict[int, tuple[str, str]] = {}
    with file.open("rb") as stream:
        try:
            for record in StreamReader(stream).records:
                if isinstance(record, records.Schema):
                    schemas[record.id] = record
                elif isinstance(record, records.Channel) and record.id not in channels:
                    if (schema := schemas.get(record.schema_id)) and wanted(record.topic, schema.name):
                        has_text = schema.encoding == "ros2msg" and schema.data
                        text = (
                            schema.data.decode()
                            if has_text
                            else typestore().generate_msgdef(schema.name, ros_version=2)[0]
                        )
                        store.register(get_types_from_msg(text, schema.name))
                        channels[record.id] = record.topic, schema.name
                elif isinstance(record, records.Message) and record.channel_id in channels:
                    topic, kind = channels[record.channel_id]
                    try:
                        message = store.deserialize_cdr(record.data, kind)
                    except Exception:
                        if stream.read(1):
                            raise
                        raise EndOfFile from None  # the cut fell inside this message
                    yield topic, record.log_time, message
        except (EndOfFile, struct.error):
            logging.getLogger(__name__).warning(f"{file} was cut short; using what comes before the cut")


def _from_other(path: Path, wanted: Wanted) -> Iterator[tuple[str, int, Any]]:
    with AnyReader([path], default_typestore=typestore()) as reader:
        if connections := [each for each in reader.connections if wanted(each.topic, each.msgtype)]:
            for connection, stamp, data in reader.messages(connections):
                yield connection.topic, stamp, reader.deserialize(data, connection.msgtype)
