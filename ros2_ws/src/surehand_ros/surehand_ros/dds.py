"""Steers round two faults of Fast DDS 2.14. It reads a profile once, with the first node of a process."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from rclpy.utilities import get_rmw_implementation_identifier

PROFILE_FILE, DISCOVERY_RANGE = "FASTRTPS_DEFAULT_PROFILES_FILE", "ROS_AUTOMATIC_DISCOVERY_RANGE"
NO_DIRECT_DELIVERY = "<library_settings><intraprocess_delivery>OFF</intraprocess_delivery></library_settings>"
# The buffer is for point clouds, and Linux cuts it down to net.core.rmem_max.
ONLY_UDP = """<profiles>
  <transport_descriptors><transport_descriptor>
    <transport_id>udp</transport_id><type>UDPv4</type><receiveBufferSize>8388608</receiveBufferSize>{reach}
  </transport_descriptor></transport_descriptors>
  <participant profile_name="stage" is_default_profile="true"><rtps>
    <useBuiltinTransports>false</useBuiltinTransports><userTransports><transport_id>udp</transport_id></userTransports>
    {discovery}
  </rtps></participant>
</profiles>"""
# It looks for as many processes as ROS does. Naming a unicast locator leaves out the multicast one.
ONLY_LOOPBACK = ONLY_UDP.format(
    reach="""<maxInitialPeersRange>32</maxInitialPeersRange>
    <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>""",
    discovery="""<builtin>
      <metatrafficUnicastLocatorList><locator><udpv4/></locator></metatrafficUnicastLocatorList>
      <initialPeersList><locator><udpv4><address>127.0.0.1</address></udpv4></locator></initialPeersList>
    </builtin>""",
)


def without_direct_delivery() -> AbstractContextManager[None]:
    """Around the making of a node. Within a process, Fast DDS delivers by calling the reader under the writer's lock,
    while the reader's own thread may want that lock. That can deadlock when one of several contexts closes."""
    return _profile(NO_DIRECT_DELIVERY)


def without_shared_memory() -> AbstractContextManager[None]:
    """Around `rclpy.init` and the making of a node. The first message to a newcomer through shared memory often
    sleeps for 333 ms in a check of its port, and holds up all that the process publishes."""
    if Path("DEFAULT_FASTRTPS_PROFILES.xml").exists():  # it is read after ours, and its participant would win
        return nullcontext()
    if os.environ.get(DISCOVERY_RANGE) == "LOCALHOST":  # for that range, ROS adds shared memory to any profile
        return _profile(ONLY_LOOPBACK, **{DISCOVERY_RANGE: "SYSTEM_DEFAULT"})
    if os.environ.get("FASTDDS_BUILTIN_TRANSPORTS"):  # the user's other nodes may speak nothing else
        return nullcontext()
    return _profile(ONLY_UDP.format(reach="", discovery=""))


@contextmanager
def _profile(content: str, **variables: str) -> Iterator[None]:
    """A profile that the user names, or another middleware, is left as it is."""
    if os.environ.get(PROFILE_FILE) or not get_rmw_implementation_identifier().startswith("rmw_fastrtps"):
        yield
        return
    with tempfile.NamedTemporaryFile("w", suffix=".xml") as file:
        file.write(f"<dds>{content}</dds>")
        file.flush()
        before = {name: os.environ.get(name) for name in (PROFILE_FILE, *variables)}
        os.environ.update({PROFILE_FILE: file.name, **variables})
        try:
            yield
        finally:
            for name, value in before.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value
