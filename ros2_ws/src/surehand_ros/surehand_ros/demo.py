"""`make demo`: starts the simulated stack, and sends it a few goals from this process."""

import os
import sys
import time
from typing import Any

from surehand_msgs import msg

from surehand.errors import INTERRUPTED
from surehand.launch.graph import Graph
from surehand.launch.runner import resolve
from surehand.paths import SHARE
from surehand.settings import READY
from surehand_ros import topics
from surehand_ros.client import Client, SurehandError

SCENE = SHARE / "sim" / "scenes" / "bench.yaml"
DOWN = (1, 0, 0, 0)
GOALS: dict[str, dict[str, Any]] = {
    "left of the wall": {"position": (0.5, 0.25, 0.12), "orientation": DOWN},
    "right of the wall": {"position": (0.5, -0.25, 0.12), "orientation": DOWN},
    "under the shelf": {"position": (0.1, -0.62, 0.3), "orientation": (0.5, -0.5, 0.5, 0.5)},
    "home": {"joints": READY},
}


def tour(client: Client) -> None:
    verdicts: list[msg.Verdict] = []
    client.node.create_subscription(msg.Verdict, topics.VERDICT, verdicts.append, topics.EVERY)
    for name, goal in GOALS.items():
        print(f"  {name:<18} ", end="", flush=True)
        began = time.monotonic()
        result = client.move_to(**goal, on_feedback=lambda _: print(".", end="", flush=True))
        error = (
            f"{result.joint_error * 1000:.1f} mrad" if "joints" in goal else f"{result.position_error * 1000:.1f} mm"
        )
        print(f" {time.monotonic() - began:.1f} s, within {error}")
    vetoes = sum(not verdict.admitted for verdict in verdicts)
    print(f"Reached {len(GOALS)} of {len(GOALS)} goals. The gate vetoed {vetoes} of {len(verdicts)} ticks.")


def main() -> int:
    # A namespace of its own, so that these goals can never reach another stack on this computer.
    namespace = f"/demo_{os.getpid()}"
    print("Starting the five nodes on a simulated Panda", flush=True)
    try:
        with Graph(resolve("sim", [f"scene:={SCENE}", f"namespace:={namespace}"])), Client(namespace, 120.0) as client:
            client.wait_until_ready()
            tour(client)
    except SurehandError as error:
        print(f"\n{error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0


if __name__ == "__main__":
    sys.exit(main())
