"""The safety gate: admits each action, or vetoes it into a stop. It is the only path to the driver."""

import math
import secrets
from collections.abc import Callable

import numpy as np

from surehand.errors import ErrorCode, InputError, Outcome
from surehand.estimation.history import History
from surehand.messages import JOINTS, ArmState, Array, Command, Forecast, Grip, Prediction, Reason, Verdict
from surehand.robot.arm import Arm
from surehand.safety.calibration import Calibration, remedy
from surehand.safety.hand import GripMove, Hand, HandGoal
from surehand.safety.live_scene import LiveScene
from surehand.safety.score import is_moving, score
from surehand.safety.soundness import is_sound, unsoundness
from surehand.safety.space import ADMITTED, Finding
from surehand.safety.trust import Trust
from surehand.safety.tube import CLEAR, Tube, TubeCheck, warm_up
from surehand.safety.watch import Watch
from surehand.scene.obstacles import Scene

STOP: Array = np.zeros(JOINTS)


class Gate:
    """Call `observe` with each state, `decide` with each forecast, and `poll` at least once a tick.

    Times are seconds on one local monotonic clock.
    """

    def __init__(self, arm: Arm, scene: Scene, calibration: Calibration | None) -> None:
        self.trust = Trust(arm, calibration)
        self.epoch = self._first_epoch = secrets.randbits(62)
        self.latch: Finding | None = None
        self._arm = arm
        self.scene = LiveScene(arm, scene)
        self.hand = Hand(arm, self.scene)
        self._history = History(arm.window)
        self._watch = Watch(arm)
        self._model: str | None = None
        self._decided = True
        self._ticks_unlatched = 0
        self._state_time = 0.0
        self._forecast_time: float | None = None  # None until forecasts flow, and again once they have ceased
        self._motion_time = -math.inf
        warm_up(TubeCheck(self.scene.space))

    @property
    def state(self) -> ArmState | None:
        return self._history.newest

    def time_of(self, state: ArmState | None) -> float:
        """The arm's time, s."""
        return state.tick * self._arm.settings.period if state else 0.0

    def grip(self, goal: HandGoal) -> GripMove:
        """Move the fingers. Raises an InputError while the gate is latched."""
        if self.latch:
            raise InputError(f"the gate is latched: {self.latch.detail}", ErrorCode.STOPPED)
        if self._forecast_time is None:
            raise InputError("a stage of the stack is not running", ErrorCode.NOT_READY)
        return self.hand.start(goal)

    @property
    def _grip_under_way(self) -> Grip:
        return self.hand.grip if self.hand.active else Grip()

    def observe(self, state: ArmState, now: float) -> Verdict | None:
        """Take in a state. If the one before got no forecast, returns the veto on that tick."""
        last = self.state
        missed = None if self._decided or last is None else self._no_forecast(last)
        if not self._history.add(state):
            return None
        self.poll(now)
        if last and last.session != state.session:
            self._interrupt("the driver restarted", now)
            if self.scene.space.layout.has_movers:
                self.scene.set_world(self.scene.world.retimed(self.time_of(last), self.time_of(state)))
        self._state_time, self._decided = now, False
        self._watch.observe(state)
        if state.fault:
            self.set_latch(Reason.FAULT, state.fault)
        if self._watch.contact:
            self.set_latch(Reason.CONTACT, self._watch.contact)
        self.hand.observe(state)
        return missed

    def _no_forecast(self, state: ArmState) -> Verdict:
        flaw = self.trust.flaw(self._model)
        finding = _fault(Reason.UNCALIBRATED, flaw) if flaw else _fault(Reason.STALE, "no forecast came in time")
        return self._verdict(state, self.latch or finding, STOP)

    def poll(self, now: float) -> None:
        """Notice that states or forecasts have ceased."""
        timeout = self._arm.settings.gate.link_timeout
        if self._forecast_time is not None and now - self._forecast_time > timeout:
            silent = (
                "the driver or the estimator"
                if now - self._state_time > timeout / 2
                else "the planner or the world model"
            )
            self._interrupt(f"nothing came from {silent} for {timeout:g} s", self._forecast_time)
            self._forecast_time = None

    def _interrupt(self, cause: str, since: float) -> None:
        """End any move. It is a fault only if the arm was moving."""
        if since - self._motion_time < self._arm.settings.gate.window:
            self.set_latch(Reason.LINK_LOST, cause)
        self._new_epoch()

    def _new_epoch(self) -> None:
        self.epoch += 1
        self.trust.end_trial()
        self.hand.halt(Outcome(ErrorCode.STOPPED, self.latch.detail if self.latch else "a stage restarted"))

    def set_latch(self, reason: Reason, detail: str) -> None:
        """Veto all motion until `reset`. The first cause stands."""
        if self.latch is None:
            self.latch = _fault(reason, detail)
            if reason in (Reason.FAULT, Reason.CONTACT, Reason.LINK_LOST):
                self.trust.adaptation.excuse()
            self._new_epoch()

    def stop(self) -> None:
        """Latch a stop."""
        self.set_latch(Reason.STOPPED, "a stop was asked for; call safety_gate/reset to move again")

    def reset(self) -> str:
        """Clear the latch, or return why it must stay. Only a move asked for afterwards can start the arm."""
        if self.state and self.state.fault:
            return self.state.fault
        if self._watch.contact:
            return "the contact or load is still there"
        if self.latch:
            self.latch, self._motion_time = None, -math.inf
            self.trust.adaptation.forgive()
            self._new_epoch()
        return ""

    def adopt(self, calibration: Calibration, trial: bool) -> None:
        """Take a calibration from commissioning, or raise an InputError."""
        self.trust.adopt(calibration, self._model, trial)

    def decide(
        self, forecast: Forecast, now: float, send: Callable[[Command], None] = lambda command: None
    ) -> tuple[Verdict, Command] | None:
        """The verdict and the command for the next tick. None for a forecast of any state but the newest.

        `send` gets the command as soon as it is settled, before the verdict's margin is measured.
        """
        state, proposal = self.state, forecast.proposal
        if state is None or self._decided or (state.session, state.tick) != (proposal.session, proposal.tick):
            return None
        self.poll(now)
        self._decided, self._forecast_time, self._model = True, now, forecast.model
        self.trust.follow(forecast.model)
        if not self.trust.flaw(forecast.model):
            self._adapt(forecast.past)
        refusal = self.latch or self._refusal(state, forecast, now)
        finding, tube = (refusal, None) if refusal else self._judge(state, forecast)
        action = proposal.action if finding.reason in ADMITTED else STOP
        send(command := Command(state.session, state.tick + 1, action, state.applied, self.hand.grip))
        verdict = self._verdict(state, self._with_margin(finding, tube) if tube else finding, proposal.action)
        if moving := bool(action.any()):
            self._motion_time = now
        self.trust.count_tick(moving)
        return verdict, command

    def _adapt(self, past: Prediction) -> None:
        window, trust = self._history.window, self.trust
        self._ticks_unlatched = 0 if self.latch else self._ticks_unlatched + 1
        if window and is_sound(past, window.actions) and self._ticks_unlatched >= self._arm.window:
            excess = score(window, past, self._arm.settings.period) / trust.calibrated_bound
            trust.adaptation.update(excess, is_moving(window))
        if trust.adaptation.exhausted:
            self.set_latch(Reason.RECALIBRATE, f"the model fails even at a crawl; {remedy(self._arm.settings)}")

    def _refusal(self, state: ArmState, forecast: Forecast, now: float) -> Finding | None:
        """Step 5: fail closed on anything stale, missing, non-finite or mismatched."""
        if flaw := self.trust.flaw(forecast.model):
            return _fault(Reason.UNCALIBRATED, flaw)
        if cause := unsoundness(self._arm, state, forecast):
            return _fault(Reason.INVALID, cause)
        if now - self._state_time > self._arm.settings.dead_man:
            return _fault(Reason.STALE, "the state is older than the dead-man time")
        if forecast.proposal.action.any() and forecast.proposal.epoch != self.epoch:
            return _fault(Reason.STALE, "this move began before the last stop, fault or restart")
        if silence := self.scene.stale(state, now):
            return _fault(Reason.STALE_SCENE, silence)
        if (held := self.scene.world.held) and held.mass > (most := self._arm.settings.gate.max_payload):
            return _fault(Reason.INVALID, f"{held.name!r} is heavier than gate.max_payload, {most:g} kg; let go of it")
        if self._watch.left_tube:
            return _fault(Reason.LEFT_TUBE, "the arm left the tube that was admitted")
        return None

    def _judge(self, state: ArmState, forecast: Forecast) -> tuple[Finding, Tube]:
        self.scene.space = self.scene.space.at(state, self.trust.commissioning, self._grip_under_way)
        check, action = TubeCheck(self.scene.space), forecast.proposal.action
        tube = check.build(state, action, forecast.future, self.trust.bound)
        # A stop is what a veto would command, so it is always admitted.
        finding = check.judge(tube, self.trust.speed_cap) if action.any() else CLEAR
        if finding.reason in ADMITTED:
            self._watch.admit(tube)
        return finding, tube

    def _with_margin(self, finding: Finding, tube: Tube) -> Finding:
        """For the verdict: the tube's tightest limit, as the check stops at the first that is broken."""
        tightest = TubeCheck(self.scene.space).tightest(tube)
        if finding.reason in ADMITTED:
            return Finding(finding.reason, tightest.slack, finding.detail or tightest.detail)
        breaks_geometry = finding.reason not in (Reason.VELOCITY, Reason.ACCELERATION, Reason.TORQUE)
        return tightest if breaks_geometry and tightest.slack < finding.slack else finding

    def _verdict(self, state: ArmState, finding: Finding, proposed: Array) -> Verdict:
        admitted, trust = finding.reason in ADMITTED, self.trust
        return Verdict(
            session=state.session,
            tick=state.tick,
            epoch=self.epoch,
            admitted=admitted,
            latched=self.latch is not None,
            reason=finding.reason,
            detail=finding.detail,
            margin=float(finding.slack),
            bound=trust.bound,
            multiplier=trust.adaptation.multiplier,
            miss_rate=trust.adaptation.miss_rate,
            speed_cap=trust.speed_cap,
            commissioning=trust.commissioning,
            interrupted=self.epoch != self._first_epoch,
            grip=self._grip_under_way,
            proposed=proposed,
            action=proposed if admitted else STOP,
        )


def _fault(reason: Reason, detail: str) -> Finding:
    return Finding(reason, math.nan, detail)
