"""The arm that the studies use: compliant, with a load and friction that nobody declared."""

from collections.abc import Sequence
from dataclasses import dataclass

from surehand.learning.episodes import Episode
from surehand.learning.learn import SimulatedStack, exercises, lasting, surveyed
from surehand.learning.unrolled import fit_ensemble
from surehand.models.ensemble import WorldModel
from surehand.models.store import load_model
from surehand.robot.arm import Arm
from surehand.settings import Settings

LOADED = Settings(control_mode="compliant").override({"sim.payload": 2.0, "sim.friction": 1.0})
SHIFTED_PAYLOAD = 1.0  # kg
SETTLING_TIME = 0.5  # s in which the springs take up a new load


def recorded(settings: Settings, durations: Sequence[float], shifted: float = 0.0) -> list[list[Episode]]:
    """Episodes for each duration in s, one after another under the gate, then for `shifted` s with a lighter load."""
    with SimulatedStack(settings, load_model(Arm(settings))) as stack:
        episodes, parts = exercises(stack, surveyed(stack, stack.space, lambda _: None)), []
        for payload, each in ((settings.sim.payload, durations), (SHIFTED_PAYLOAD, [shifted])):
            stack.backend.set_payload(payload)
            for _ in range(settings.ticks(SETTLING_TIME)):
                stack.step()
            parts += [lasting(stack.arm, episodes, seconds) for seconds in each if seconds]
    return parts


@dataclass(frozen=True)
class Sitting:
    """One seed's data."""

    arm: Arm
    training: list[Episode]
    calibration: list[Episode]
    test: list[Episode]
    shifted: list[Episode]

    @classmethod
    def record(cls, seed: int) -> "Sitting":
        arm = Arm(LOADED.override({"seed": seed}))
        return cls(arm, *recorded(arm.settings, (20, 25, 15), shifted=15))

    def ensemble(self, training: Sequence[Episode] | None = None) -> WorldModel:
        """Trained on the training data, or on a part of it."""
        networks = fit_ensemble(self.arm, training or self.training)
        return WorldModel(networks, self.arm.actuator, "study").in_mode_of(self.arm)
