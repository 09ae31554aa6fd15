"""How a load's weight shows in the joints."""

import numpy as np

from surehand.kernels.compile import kernel
from surehand.kernels.frames import cross, frame_at
from surehand.kernels.kinematics import FRAMES, TCP, place_links, swing
from surehand.messages import JOINTS, LOAD_SIZE, Array

GRAVITY = 9.81  # m/s²


@kernel
def weight_regressors(chain: Array, positions: Array) -> Array:
    """(n, 7, 4): the external torques at (n, 7) configurations, for each kg at the TCP and for each kg m of first
    moment along the TCP's axes."""
    frames, regressors = np.empty((FRAMES, 3, 4)), np.empty((len(positions), JOINTS, LOAD_SIZE))
    for index in range(len(positions)):
        place_links(chain, positions[index], frames)
        x, y, z, origin = frame_at(frames, TCP)
        for joint in range(JOINTS):
            axis, row = frame_at(frames, joint + 1)[2], regressors[index, joint]
            row[0], row[1] = -GRAVITY * swing(frames, joint, origin)[2], -GRAVITY * cross(axis, x)[2]
            row[2], row[3] = -GRAVITY * cross(axis, y)[2], -GRAVITY * cross(axis, z)[2]
    return regressors
