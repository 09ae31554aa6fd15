"""The planner's intent to and from its message."""

import array
from dataclasses import fields

import numpy as np
from surehand_msgs import msg

from surehand.messages import Intent


def intent_message(intent: Intent) -> msg.Intent:
    return msg.Intent(**{each.name: array.array("d", getattr(intent, each.name).tobytes()) for each in fields(intent)})


def read_intent(message: msg.Intent) -> Intent:
    goal, route, paths, costs = (np.array(getattr(message, each.name)) for each in fields(Intent))
    paths = paths.reshape(len(costs) + 1, -1, 3) if len(paths) else Intent().paths
    return Intent(goal, route.reshape(-1, 3), paths, costs)
