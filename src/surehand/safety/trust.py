"""How far the gate trusts the model just now: the bound, the speed cap and the margins that go with them."""

import math

from surehand.errors import InputError
from surehand.messages import Array
from surehand.robot.arm import Arm
from surehand.safety.adaptation import Adaptation
from surehand.safety.calibration import Calibration, remedy

COMMISSIONING_SPEED = 0.15  # of the velocity limits
COMMISSIONING_BOUND = 25.0  # σ
TRIAL_STEP = 1.5  # how much faster than its calibration covers a commissioning stage may move
TRIAL_PAUSE = 5.0  # s without motion after which that allowance lapses, as whoever asked for it has gone
DEFAULT_ALPHA = 0.01


class Trust:
    """Set by a calibration or, while commissioning, fixed. Misses widen either."""

    def __init__(self, arm: Arm, calibration: Calibration | None) -> None:
        self._arm = arm
        self.commissioning = arm.settings.commission
        self._calibration = None if self.commissioning else calibration
        self._flaw = self._flaw_of(self._calibration)
        self._staged: Calibration | None = None
        self._followed = ""
        self._idle_ticks = 0
        self.adaptation = Adaptation(calibration.alpha if calibration else DEFAULT_ALPHA, arm.window)

    def _flaw_of(self, calibration: Calibration | None) -> str:
        settings = self._arm.settings
        return calibration.flaw(settings) if calibration else f"there is no calibration; {remedy(settings)}"

    def flaw(self, model: str | None) -> str:
        """Why forecasts of a model cannot be trusted; empty if they can."""
        if self._calibration and not self._flaw and model not in (None, self._calibration.model):
            return f"the calibration is for another model; {remedy(self._arm.settings)}"
        return "" if self.commissioning else self._flaw

    def adopt(self, calibration: Calibration, model: str | None, trial: bool) -> None:
        """Take a calibration from commissioning. A trial keeps the wide margins, and gathers the next stage's data."""
        if not self._arm.settings.commission:
            raise InputError("calibration: it can change while running only after a launch with commission:=true")
        calibration.require_fit(self._arm.settings, model, "calibration")
        self._calibration, self._flaw, self.commissioning = calibration, "", trial
        self._idle_ticks = 0
        if not trial:
            self.adaptation = Adaptation(calibration.alpha, self._arm.window)

    def stage(self, calibration: Calibration) -> None:
        """Keep the calibration of a model that is about to take over."""
        calibration.require_fit(self._arm.settings, calibration.model, "calibration")
        self._staged = calibration

    def follow(self, model: str) -> None:
        """A staged calibration comes into force with its model's first forecast, so the two change together."""
        same, self._followed = model == self._followed, model  # staging must not wipe the active model's misses
        if self._staged and self._staged.model == model and not same:
            self.adaptation = Adaptation(self._staged.alpha, self._arm.window)
            self._calibration, self._staged, self._flaw, self.commissioning = self._staged, None, "", False

    def count_tick(self, moving: bool) -> None:
        self._idle_ticks = 0 if moving else self._idle_ticks + 1
        if self._idle_ticks > self._arm.settings.ticks(TRIAL_PAUSE):
            self.end_trial()

    def end_trial(self) -> None:
        if self.commissioning:
            self._calibration = None

    @property
    def calibrated_bound(self) -> float:
        if self.commissioning:
            return max(COMMISSIONING_BOUND, TRIAL_STEP * self._calibration.bound if self._calibration else 0)
        return self._calibration.bound if self._calibration and not self._flaw else math.inf

    @property
    def bound(self) -> float:
        return self.calibrated_bound * self.adaptation.multiplier

    @property
    def speed_cap(self) -> Array:
        share = COMMISSIONING_SPEED
        if self._calibration:
            share = self._calibration.speed * (TRIAL_STEP if self.commissioning else 1)
        return self._arm.speed_cap(share) * self.adaptation.speed_share
