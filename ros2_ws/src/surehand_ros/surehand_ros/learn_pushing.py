"""`surehand learn --push NAME --live`: the running stack plays with an object. Training stays in this process."""

import sys
from collections.abc import Sequence

from rclpy.qos import QoSProfile
from surehand_msgs import msg
from surehand_msgs.action import Play
from surehand_msgs.srv import LoadModel

from surehand.learning.pushing import PushLesson, learn_pushing
from surehand.learning.workflow import Say
from surehand.messages import ArmState
from surehand.recording.records import from_message
from surehand.robot.arm import Arm
from surehand.scene.world import World
from surehand_ros import topics
from surehand_ros.client import Client, checked
from surehand_ros.commission import running_settings
from surehand_ros.learn import run_lesson


class LivePlayground:
    def __init__(self, client: Client) -> None:
        self._client = client

    def play(self, name: str, seconds: float) -> Sequence[ArmState]:
        client, states = self._client, list[msg.ArmState]()
        listener = client.node.create_subscription(
            msg.ArmState, topics.STATE, lambda state: states.append(state), QoSProfile(depth=50)
        )
        try:
            client.with_closed_fingers(Play, "planner/play", object=name, seconds=float(seconds))
        finally:
            client.node.destroy_subscription(listener)
        return [from_message(ArmState, state) for state in states]


def run(client: Client, lesson: PushLesson, say: Say) -> bool:
    client.wait_until_ready()
    arm, scenes = Arm(running_settings(client)), list[msg.Scene]()
    client.node.create_subscription(msg.Scene, topics.SCENE, lambda scene: scenes.append(scene), topics.LATCHED)
    client.wait(lambda: scenes, topics.SCENE)
    learn_pushing(LivePlayground(client), arm, World.parse_json(scenes[-1].world, topics.SCENE), lesson, say)
    checked(client.call(LoadModel, "planner/load_object_models", folder=str(lesson.out.resolve())))
    return True


if __name__ == "__main__":
    sys.exit(run_lesson(run, PushLesson, *sys.argv[1:]))
