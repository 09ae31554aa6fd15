"""The gate, with the real stages and the simulator around it."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.hostile import ATTACKS, Case, episode
from benchmarks.referee import Referee
from surehand.errors import ErrorCode, InputError
from surehand.kernels.kinematics import tcp_poses
from surehand.messages import Proposal, Reason
from surehand.planning import policies
from surehand.runtime.lockstep import Lockstep
from surehand.safety.calibration import load_calibration
from surehand.safety.trust import TRIAL_PAUSE
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Scene
from surehand.settings import READY, Settings

NUDGE = np.array([0.05, 0, 0, 0, 0, 0, 0])
FAR = Goal(joints=(1.5, *READY[1:]))
WALL = Scene.parse({"scene": [{"name": "wall", "box": {"size": (1.6, 0.002, 1)}, "position": (0, 0.3, 0.5)}]})


@pytest.fixture
def stack():
    with Lockstep(Settings(), Scene()) as stack:
        yield stack


def steps(stack, count):
    return [stack.step() for _ in range(count)]


def drive(stack, velocity, count):
    """Ticks under a policy that keeps asking for one velocity."""
    stack.planner.select_source("policy")
    ticks = []
    for _ in range(count):
        stack.planner.policy(policies.joint_velocity(velocity), stack.time)
        ticks.append(stack.step())
    return ticks


@pytest.mark.parametrize("index", range(2 * len(ATTACKS)), ids=lambda index: f"{Case(0, index).attack}-{index}")
def test_a_hostile_policy_on_a_shifted_arm_does_no_harm(index):
    damage = episode(Case(seed=1, index=index))
    assert (damage.contact, damage.broken_limit) == (False, "")
    assert damage.top_speed > 0.05


def test_the_same_policies_do_harm_without_the_gate():
    assert sum(episode(Case(seed=1, index=index, gated=False)).contact for index in (0, 1, 3, 4)) >= 3


def test_a_veto_names_the_limit_and_a_crawl_ends_within_two_millimetres():
    with Lockstep(Settings(), WALL) as stack:
        vetoes = [tick.verdict for tick in drive(stack, 30 * NUDGE, 50) if not tick.verdict.admitted]
        assert {verdict.reason for verdict in vetoes} == {Reason.OBSTACLE}
        assert "inside the margin of obstacle 'wall'" in vetoes[0].detail
        assert vetoes[0].margin < 0 and not vetoes[0].action.any()
        for share in (2, 0.5, 0.1):
            drive(stack, share * NUDGE, 90)
        assert 0.001 <= Referee(stack.arm, WALL).clearance(stack.backend.position) <= 0.002


def test_the_hand_stays_in_the_workspace():
    with Lockstep(Settings(workspace={"upper": (1, 0.25, 1)}), Scene()) as stack:
        assert Reason.WORKSPACE in {tick.verdict.reason for tick in drive(stack, 20 * NUDGE, 60)}
        assert 0.1 < tcp_poses(stack.arm.chain, stack.backend.position[None])[0, 1, 3] < 0.2


def test_from_inside_a_margin_only_the_way_out_is_admitted(arm):
    def plate(y):
        return Scene.parse({"scene": [{"box": {"size": (0.2, 0.002, 1)}, "position": (0.35, y, 0.5)}], "floor": False})

    y = 0.2
    for _ in range(20):
        y -= Referee(arm, plate(y), itself=False).clearance(np.array(READY)) - 0.0004
    with Lockstep(Settings(), plate(y)) as stack:
        assert not any(stack.step(0.2 * NUDGE).verdict.admitted for _ in range(3))
        assert stack.step(-0.2 * NUDGE).verdict.reason == Reason.ESCAPE
        assert stack.move_to(Goal(joints=(-0.5, *READY[1:]))).outcome.code == ErrorCode.SUCCESS


def test_a_sudden_or_too_fast_action_is_vetoed(stack):
    assert stack.step(10 * NUDGE).verdict.reason == Reason.ACCELERATION
    assert stack.step(100 * NUDGE).verdict.reason == Reason.VELOCITY


def test_a_loaded_arm_at_full_stretch_is_kept_within_its_torque():
    with Lockstep(
        Settings(robot="fr3", start=(0, 1.1, 0, -0.3, 0, 3, 0), sim={"payload": 2.0}), Scene(floor=False)
    ) as stack:
        steps(stack, 5)
        assert stack.step(np.array([0, 0.099, 0, -0.099, 0, 0, 0])).verdict.reason == Reason.TORQUE
        assert all(tick.verdict.admitted for tick in drive(stack, np.array([0, 1.5, 0, -1, 0, 0, 0]), 30))
        assert 1.102 < stack.backend.position[1] < 1.3


TAMPERINGS = {
    "nan mean": (lambda f: replace(f, future=replace(f.future, mean=f.future.mean * np.nan)), Reason.INVALID),
    "negative variance": (
        lambda f: replace(f, future=replace(f.future, epistemic=f.future.epistemic - 1)),
        Reason.INVALID,
    ),
    "nan past": (lambda f: replace(f, past=replace(f.future, mean=f.future.mean * np.nan)), Reason.INVALID),
    "short": (lambda f: replace(f, future=replace(f.future, mean=f.future.mean[:3])), Reason.INVALID),
    "other action": (lambda f: replace(f, proposal=replace(f.proposal, action=-NUDGE)), Reason.INVALID),
    "other model": (lambda f: replace(f, model="another"), Reason.UNCALIBRATED),
    "old epoch": (lambda f: replace(f, proposal=replace(f.proposal, epoch=f.proposal.epoch - 1)), Reason.STALE),
    "untouched": (lambda f: f, Reason.CLEAR),
}


def next_forecast(stack):
    state = stack.estimator.update(stack.driver.tick(stack.ticks))
    stack.forecaster.observe(state)
    stack.gate.observe(state, stack.time)
    return stack.forecaster.forecast(Proposal(state.session, state.tick, stack.gate.epoch, NUDGE))


@pytest.mark.parametrize("name", TAMPERINGS)
def test_the_gate_fails_closed_on_a_bad_forecast(stack, name):
    tamper, reason = TAMPERINGS[name]
    sent = []
    verdict, command = stack.gate.decide(tamper(next_forecast(stack)), stack.time, sent.append)
    assert len(sent) == 1 and sent[0] is command and np.array_equal(command.velocity, verdict.action)
    assert (verdict.reason, command.velocity.any()) == (reason, reason == Reason.CLEAR)


def test_an_old_state_is_vetoed_and_a_repeated_forecast_ignored(stack):
    forecast = next_forecast(stack)
    assert stack.gate.decide(forecast, stack.time + 0.1)[0].reason == Reason.STALE
    assert stack.gate.decide(forecast, stack.time) is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dynamics_factor": 0.3}, "dynamics_factor 0.5, not 0.3"),
        ({"tool.mass": 0.5}, "tool_mass"),
        ({"backend": "franky"}, "commission"),
    ],
)
def test_a_calibration_counts_only_for_its_own_arm(changes, message):
    with Lockstep(Settings().override(changes), Scene()) as stack:
        verdict = stack.step(NUDGE / 2).verdict
        assert verdict.reason == Reason.UNCALIBRATED and message in verdict.detail
        assert message in stack.move_to(FAR).outcome.message


def test_commissioning_is_slow_and_keeps_wide_margins():
    with Lockstep(Settings(commission=True, dynamics_factor=0.3), WALL) as stack:
        ticks = drive(stack, 40 * NUDGE, 150)
        assert max(tick.state.applied[0] for tick in ticks) == pytest.approx(0.15 * 2.175, rel=0.05)
        assert 0.03 < Referee(stack.arm, WALL, itself=False).clearance(stack.backend.position) < 0.06


def test_a_commissioning_stages_extra_speed_lapses_once_nobody_uses_it():
    with Lockstep(Settings(commission=True), Scene()) as stack:
        slow, pause = stack.step().verdict.speed_cap, stack.arm.settings.ticks(TRIAL_PAUSE)
        steps(stack, pause)
        stack.gate.adopt(load_calibration(Settings()).model_copy(update={"speed": 0.2}), trial=True)
        assert steps(stack, pause)[-1].verdict.speed_cap == pytest.approx(2 * slow)
        stack.step(NUDGE)
        assert steps(stack, pause)[-1].verdict.speed_cap == pytest.approx(2 * slow)
        assert steps(stack, 2)[-1].verdict.speed_cap == pytest.approx(slow)


def test_a_calibration_cannot_be_swapped_outside_commissioning(stack):
    with pytest.raises(InputError, match="commission:=true"):
        stack.gate.adopt(load_calibration(Settings()), trial=False)


def test_an_arm_that_leaves_its_tube_is_stopped_on_that_tick(stack):
    drive(stack, NUDGE, 10)
    stack.backend.push = np.array([0, 0, 0, 0, 0, 0, 5.0])
    assert drive(stack, NUDGE, 1)[0].verdict.reason == Reason.LEFT_TUBE


def test_a_contact_latches_until_it_is_gone_and_reset(stack):
    move = stack.planner.move(FAR)
    steps(stack, 30)
    stack.backend.push = np.array([0, 0, 0, 0, 0, 11.0, 0])
    assert "unexpected contact" in stack.finish(move).outcome.message
    assert "still there" in stack.gate.reset()
    stack.backend.push = np.zeros(7)
    assert all(tick.verdict.latched for tick in steps(stack, 25))
    assert stack.gate.reset() == ""
    assert not any(tick.state.applied.any() for tick in steps(stack, 10))
    assert stack.move_to(Goal(joints=READY)).outcome.code == ErrorCode.SUCCESS
    assert stack.gate.trust.adaptation.multiplier < 2  # the blow is no evidence against the model


def test_a_stream_that_kept_running_does_not_restart_the_arm(stack):
    drive(stack, NUDGE, 5)
    stack.gate.stop()
    steps(stack, 3)
    stack.gate.reset()
    steps(stack, 1)
    with pytest.raises(InputError, match="select_source"):
        stack.planner.policy(policies.joint_velocity(NUDGE), stack.time)
    assert drive(stack, NUDGE, 3)[-1].state.applied.any()


def test_a_late_tick_is_a_brief_brake_and_no_fault(stack):
    move = stack.planner.move(FAR)
    steps(stack, 15)
    stack.step(late=True)
    braking, resumed = steps(stack, 2)
    assert not braking.state.applied.any() and resumed.state.applied.any()
    assert stack.finish(move).outcome.code == ErrorCode.SUCCESS


def test_after_a_shift_the_arm_slows_and_still_arrives(stack):
    full_speed, stack.backend.delay = stack.gate.trust.speed_cap, 0.02
    assert stack.move_to(FAR).outcome.code == ErrorCode.SUCCESS
    assert (stack.gate.trust.speed_cap < 0.7 * full_speed).all()
    misses = stack.gate.trust.adaptation.misses
    assert stack.move_to(Goal(joints=READY)).outcome.code == ErrorCode.SUCCESS
    assert stack.gate.trust.adaptation.misses - misses <= 1


def test_a_model_that_fails_even_at_a_crawl_latches(stack):
    for _ in range(120):
        stack.driver.backend._servo._ramp_position[0] += 0.004  # the arm drifts by itself
        verdict = stack.step().verdict
    assert (verdict.reason, verdict.latched) == (Reason.RECALIBRATE, True)


def test_late_ticks_do_not_hide_why_a_move_was_vetoed(stack):
    stack.gate.scene.promise("tracker", 0.01, stack.time - 1)
    move = stack.planner.move(FAR)
    verdict = [stack.step().verdict for _ in range(5)][-1]
    for _ in range(100):
        stack.planner.hear(replace(verdict, reason=Reason.STALE, detail="no forecast came in time"), stack.time)
    assert (move.outcome.code, "'tracker' is silent" in move.outcome.message) == (ErrorCode.VETOED, True)


def test_a_silent_scene_source_stops_the_arm_until_it_speaks(stack):
    stack.gate.scene.promise("tracker", 0.3, stack.time)
    outcome = stack.move_to(FAR).outcome
    assert (outcome.code, "'tracker' is silent" in outcome.message) == (ErrorCode.VETOED, True)
    stack.gate.scene.promise("tracker", 0.0, stack.time)
    assert stack.move_to(FAR).outcome.code == ErrorCode.SUCCESS
