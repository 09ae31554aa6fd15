"""What a grip means, on any back end."""

import math

from surehand.messages import HAND_OPEN, Grip

MAX_FORCE = 70.0  # N
SPEED = 0.1  # m/s, at which the width changes
TOLERANCE = 0.002  # m; fingers this near their goal have reached it


def is_halt(grip: Grip) -> bool:
    return math.isnan(grip.width)


def out_of_range(grip: Grip) -> str:
    """Why the hand cannot be asked for this grip, or nothing."""
    if not 0 <= grip.width <= HAND_OPEN:
        return f"width: {grip.width:g} m is outside 0 to {HAND_OPEN:g} m"
    if not 0 <= grip.force <= MAX_FORCE:
        return f"force: {grip.force:g} N is outside 0 to {MAX_FORCE:g} N"
    return ""


def is_held_apart(grip: Grip, width: float) -> bool:
    """Whether fingers that have settled at a width, m, are squeezing something."""
    return grip.force > 0 and width > grip.width + TOLERANCE


def blockage(grip: Grip, width: float) -> str:
    """Why fingers that have settled at a width, m, have not done as asked, or nothing."""
    if abs(width - grip.width) > TOLERANCE and not is_held_apart(grip, width):
        return f"the fingers stopped at {width:.4f} m, not at {grip.width:.4f} m"
    return ""
