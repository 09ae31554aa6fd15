"""`surehand learn --live`: learns on a running stack, as its outside policy. Training stays in this process."""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from surehand_msgs.msg import ActiveModel
from surehand_msgs.srv import LoadModel

from surehand.learning.learn import Lesson, learn
from surehand.learning.workflow import Say
from surehand.models.ensemble import WorldModel
from surehand.models.store import load_model
from surehand.robot.arm import Arm
from surehand.safety.space import FreeSpace
from surehand.scene.tasks import load_scene
from surehand_ros import topics
from surehand_ros.client import Client, checked
from surehand_ros.commission import LiveStack, as_policy, exit_status, running_settings
from surehand_ros.priority import give_way

# The gate must hold the new calibration before the first forecast of the new model reaches it.
SWAP_ORDER = ("safety_gate", "planner", "world_model")


def swap_model(client: Client, folder: Path) -> None:
    """Put a model and its calibration in force. If a node refuses, forecasts stay with the old pair."""
    for node in SWAP_ORDER:
        checked(client.call(LoadModel, f"{node}/load_model", folder=str(folder.resolve())))


class LearningStack(LiveStack):
    def skip(self) -> None:
        self._client.sleep(0.2)
        self._states.clear()

    def swap(self, folder: Path) -> None:
        swap_model(self._client, folder)


def run(client: Client, lesson: Lesson, say: Say) -> bool:
    client.wait_until_ready()
    settings = running_settings(client)
    announced: list[ActiveModel] = []
    client.node.create_subscription(ActiveModel, topics.MODEL, announced.append, topics.LATCHED)
    client.wait(lambda: announced, topics.MODEL)
    arm = Arm(settings)
    space, active = FreeSpace(arm, load_scene(settings), wide=True), WorldModel.prior(arm)
    if announced[-1].hash != active.hash:  # the compliant mode starts on its prior, which has no folder
        active = load_model(arm, Path(announced[-1].folder))
    with as_policy(client):
        return learn(LearningStack(client), space, active, lesson, say)


def run_lesson(learner: Callable[[Client, Any, Say], bool], kind: type, lesson: str, namespace: str) -> int:
    """The exit status of learning a lesson, which is given as the JSON of its fields."""
    give_way()
    torch.set_num_threads(1)
    options, say = json.loads(lesson), partial(print, file=sys.stderr, flush=True)
    return exit_status(lambda client: learner(client, kind(**options | {"out": Path(options["out"])}), say), namespace)


if __name__ == "__main__":
    sys.exit(run_lesson(run, Lesson, *sys.argv[1:]))
