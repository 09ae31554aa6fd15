"""Fits a model of the kind that was asked for to a user's episodes."""

from collections.abc import Sequence

from surehand.errors import InputError
from surehand.learning.episodes import Episode
from surehand.learning.linear import fit_linear
from surehand.learning.regression import fit_belief
from surehand.learning.transitions import transitions
from surehand.messages import JOINTS
from surehand.models.ensemble import MEMBERS
from surehand.models.store import Kind, Learned
from surehand.robot.arm import Arm

__all__ = ["checked_kind", "fit", "transitions"]


def checked_kind(arm: Arm, kind: Kind | None) -> Kind:
    """By default a basis in compliant mode, where the rigid body shows through the springs, and else an ensemble."""
    if kind == "basis" and not arm.settings.compliant:
        raise InputError("--kind: basis needs control_mode=compliant, as the stiff servo hides what it would learn")
    return kind or ("basis" if arm.settings.compliant else "ensemble")


def fit(arm: Arm, episodes: Sequence[Episode], kind: Kind | None) -> Learned:
    if (kind := checked_kind(arm, kind)) == "basis":
        return fit_belief(arm, episodes).basis(MEMBERS, arm.settings.seed)
    # Torch and GPyTorch take seconds to import.
    if kind == "ensemble":
        from surehand.learning.unrolled import fit_ensemble

        return fit_ensemble(arm, episodes)
    from surehand.learning.gaussian_process import fit_process

    inputs, targets = transitions(arm, episodes)
    return fit_process(inputs, targets, fit_linear(inputs, targets), arm.settings.seed, joints=JOINTS)
