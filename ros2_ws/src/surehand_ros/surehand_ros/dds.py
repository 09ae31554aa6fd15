"""Keeps Fast DDS 2.14 from deadlocking when one of a process's several contexts closes."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
PROFILE = "<dds><library_settings><intraprocess_delivery>OFF</intraprocess_delivery></library_settings></dds>"


@contextmanager
def without_direct_delivery() -> Iterator[None]:
    """Around the making of a node. Within a process, Fast DDS delivers by calling the reader under the writer's lock,
    while the reader's own thread may want that lock. It reads the setting with the process's first node, and a
    profile that the user names is left in force."""
    if VARIABLE in os.environ:
        yield
        return
    with tempfile.NamedTemporaryFile("w", suffix=".xml") as profile:
        profile.write(PROFILE)
        profile.flush()
        os.environ[VARIABLE] = profile.name
        try:
            yield
        finally:
            os.environ.pop(VARIABLE, None)
