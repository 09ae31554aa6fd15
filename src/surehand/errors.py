"""How a request fails."""

from dataclasses import dataclass
from enum import IntEnum

BAD_INPUT, INTERRUPTED = 2, 130  # exit statuses


class ErrorCode(IntEnum):
    """Why a move or a query ended. `surehand_msgs/ErrorCode` holds the same constants."""

    SUCCESS = 0
    INVALID_INPUT = 1
    UNREACHABLE = 2
    GOAL_IN_COLLISION = 3
    NO_ROUTE = 4
    TIMEOUT = 5
    CANCELED = 6
    PREEMPTED = 7
    VETOED = 8
    STOPPED = 9
    NOT_READY = 10
    WRONG_SOURCE = 11
    HAND_FAILED = 12
    OBJECT_LOST = 13
    NO_MODEL = 14
    FINGERS_OPEN = 15


@dataclass(frozen=True)
class Outcome:
    code: ErrorCode
    message: str = ""


class InputError(ValueError):
    """A request that cannot be served. The message names the field and the cause."""

    def __init__(self, message: str, code: ErrorCode = ErrorCode.INVALID_INPUT) -> None:
        super().__init__(message)
        self.code = code
