"""A lockstep run as the bag that the live graph would have left."""

import time
from pathlib import Path

from surehand.messages import ArmState, Verdict
from surehand.recording.format import MODEL, SCENE
from surehand.recording.writer import Recorder
from surehand.robot.arm import Arm
from surehand.scene.world import World


class Tape:
    def __init__(self, arm: Arm, model_hash: str, model_folder: Path) -> None:
        self.recorder = Recorder(arm)
        self._origin = time.time_ns()
        self._revision: int | None = None
        self.name_model(0.0, model_hash, model_folder)

    def name_model(self, now: float, model_hash: str, folder: Path) -> None:
        self.recorder.write(MODEL, self._origin + round(now * 1e9), hash=model_hash, folder=str(folder))

    def add(self, now: float, state: ArmState, verdict: Verdict, world: World) -> None:
        """Add the tick at `now`, s of the arm's time."""
        stamp = self._origin + round(now * 1e9)
        if world.revision != self._revision:
            self._revision = world.revision
            self.recorder.write(SCENE, stamp, revision=world.revision, world=world.model_dump_json())
        self.recorder.write_tick(state, verdict, stamp)
