"""Whose choice of transport counts. tests/test_graph.py checks the sockets that come of ours."""

import os
from pathlib import Path

import pytest

from surehand_ros import dds


@pytest.fixture(autouse=True)
def no_settings(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in (dds.PROFILE_FILE, "FASTDDS_BUILTIN_TRANSPORTS"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("reach", ["LOCALHOST", "SUBNET", "SYSTEM_DEFAULT"])
def test_only_the_local_range_is_held_to_loopback_and_the_environment_comes_back(monkeypatch, reach):
    monkeypatch.setenv(dds.DISCOVERY_RANGE, reach)
    before = dict(os.environ)
    with pytest.raises(KeyboardInterrupt), dds.without_shared_memory():
        assert ("127.0.0.1" in Path(os.environ[dds.PROFILE_FILE]).read_text()) == (reach == "LOCALHOST")
        raise KeyboardInterrupt
    assert dict(os.environ) == before


@pytest.mark.parametrize("choice", ["named profile", "profile in the folder", "other middleware", "transports"])
def test_a_users_own_choice_stands_and_keeps_its_discovery_range(monkeypatch, choice):
    if choice == "named profile":
        monkeypatch.setenv(dds.PROFILE_FILE, "mine.xml")
    elif choice == "profile in the folder":
        Path("DEFAULT_FASTRTPS_PROFILES.xml").write_text("<dds/>")
    elif choice == "other middleware":  # none other is installed
        monkeypatch.setattr(dds, "get_rmw_implementation_identifier", lambda: "rmw_cyclonedds_cpp")
    else:
        monkeypatch.setenv("FASTDDS_BUILTIN_TRANSPORTS", "LARGE_DATA")
        monkeypatch.setenv(dds.DISCOVERY_RANGE, "SUBNET")
    before = dict(os.environ)
    with dds.without_shared_memory():
        assert dict(os.environ) == before


def test_direct_delivery_goes_off_beside_a_profile_in_the_folder():
    Path("DEFAULT_FASTRTPS_PROFILES.xml").write_text("<dds/>")
    with dds.without_direct_delivery():
        assert dds.NO_DIRECT_DELIVERY in Path(os.environ[dds.PROFILE_FILE]).read_text()
