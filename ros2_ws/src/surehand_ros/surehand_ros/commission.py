"""`surehand commission`: commissions the arm of a running stack, as its outside policy."""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python
from rclpy.qos import QoSProfile
from surehand_msgs import msg
from surehand_msgs.srv import AdoptCalibration

from surehand.errors import BAD_INPUT, INTERRUPTED, InputError
from surehand.learning.commission import commission
from surehand.messages import ArmState, Array, Verdict
from surehand.models.store import load_model
from surehand.recording.records import from_message
from surehand.robot.arm import Arm
from surehand.safety.calibration import Calibration
from surehand.safety.space import FreeSpace
from surehand.scene.tasks import load_scene
from surehand.settings import Settings, flatten
from surehand_ros import topics
from surehand_ros.client import Client, SurehandError, checked


class LiveStack:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._states: deque[msg.ArmState] = deque()
        client.node.create_subscription(
            msg.ArmState, topics.STATE, lambda state: self._states.append(state), QoSProfile(depth=50)
        )

    def next_tick(self) -> tuple[ArmState, Verdict]:
        self._client.wait(lambda: self._states and self._client.verdict, topics.STATE)
        return from_message(ArmState, self._states.popleft()), from_message(Verdict, self._client.verdict)

    def send(self, velocity: Array) -> None:
        self._client.send_velocity(velocity.tolist())

    def adopt(self, calibration: Calibration, trial: bool) -> None:
        text = calibration.model_dump_json()
        checked(self._client.call(AdoptCalibration, "safety_gate/adopt_calibration", calibration=text, trial=trial))
        self._client.sleep(0.2)
        self._states.clear()


def running_settings(client: Client) -> Settings:
    names = [name for name, _, _ in flatten(Settings())]
    values = client.call(GetParameters, "safety_gate/get_parameters", names=names).values
    return Settings().override(dict(zip(names, map(parameter_value_to_python, values), strict=True)))


@contextmanager
def as_policy(client: Client) -> Iterator[None]:
    """Be the stack's outside policy for a while, and hand the arm back to the planner however that ends."""
    client.select_source("policy")
    try:
        yield
    finally:
        client.patience = 1.0
        with suppress(SurehandError):  # a latched or absent stack is stopped already
            client.select_source("planner")


def exit_status(work: Callable[[Client], bool], namespace: str) -> int:
    """Do a command's work on a running stack. It returns whether it has succeeded."""
    try:
        with Client(namespace, patience=15.0) as client:
            return 0 if work(client) else 1
    except (InputError, SurehandError) as error:
        print(f"surehand: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED


def run(client: Client, out: Path, alpha: float) -> bool:
    if out.exists() or not out.resolve().parent.is_dir():
        raise InputError(f"--out: {out} {'exists, and is never overwritten' if out.exists() else 'is in no folder'}")
    client.wait_until_ready()
    settings = running_settings(client)
    if not (client.verdict and client.verdict.commissioning):
        raise InputError("the stack is not commissioning: launch it with commission:=true")
    arm = Arm(settings)
    space, model = FreeSpace(arm, load_scene(settings), wide=True), load_model(arm)
    with as_policy(client):
        for calibration in commission(LiveStack(client), space, model, alpha, lambda line: print(line, flush=True)):
            calibration.write(out)
            print(f"Saved {out}: {calibration.summary()}", flush=True)
    print(f"The calibration is in force. From now on, launch with calibration:={out.resolve()}")
    return True


def main(out: str, alpha: str, namespace: str) -> int:
    return exit_status(lambda client: run(client, Path(out), float(alpha)), namespace)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
