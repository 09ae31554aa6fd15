"""Fits a model to a user's episodes: a linear residual first, then an ensemble or a process on what that leaves."""

from collections.abc import Sequence

from surehand.learning.episodes import Episode
from surehand.learning.gaussian_process import fit_process
from surehand.learning.linear import fit_linear
from surehand.learning.transitions import transitions
from surehand.learning.unrolled import fit_ensemble
from surehand.messages import JOINTS
from surehand.models.ensemble import Networks
from surehand.models.process import Posterior
from surehand.models.store import Kind
from surehand.robot.arm import Arm

__all__ = ["fit", "transitions"]


def fit(arm: Arm, episodes: Sequence[Episode], kind: Kind | None) -> Networks | Posterior:
    """By default an ensemble."""
    if kind != "gp":
        return fit_ensemble(arm, episodes)
    inputs, targets = transitions(arm, episodes)
    return fit_process(inputs, targets, fit_linear(inputs, targets), arm.settings.seed, joints=JOINTS)
