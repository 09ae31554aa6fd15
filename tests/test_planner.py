"""Moves, streams and policies in lockstep, judged by the simulator's true state."""

import math
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.crossing import cross
from benchmarks.picking import pick_and_place
from benchmarks.reach import attempt, problem
from benchmarks.referee import Referee
from benchmarks.tracking import rms_error
from surehand.errors import ErrorCode
from surehand.estimation.estimator import SENSOR_COVARIANCE
from surehand.kernels.costs import TERMS
from surehand.kernels.kinematics import tcp_poses
from surehand.kernels.lanes import padded
from surehand.messages import ArmState
from surehand.models.store import load_model
from surehand.paths import SHARE
from surehand.planning import policies
from surehand.planning.device import Device
from surehand.planning.guide import Guide, Halt
from surehand.planning.objective import Objective
from surehand.planning.pilot import REST_SPEED, at_rest
from surehand.planning.query import Query
from surehand.planning.search import Search
from surehand.robot.arm import Arm
from surehand.runtime.lockstep import Lockstep
from surehand.safety.calibration import Context, load_calibration
from surehand.safety.space import FreeSpace
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Obstacle, Scene
from surehand.scene.trajectories import Trajectory
from surehand.settings import READY, Settings

DOWN = (1, 0, 0, 0)
LEFT, RIGHT = (Goal(position=(0.5, y, 0.12), orientation=DOWN) for y in (0.25, -0.25))
BESIDE = Goal(position=(0.4, 0.2, 0.4), orientation=DOWN)
SWUNG = (1.2, *READY[1:])


def box(name, size, position, **more):
    return Obstacle.parse({"name": name, "box": {"size": size}, "position": position, **more})


WALL = box("wall", (0.4, 0.04, 0.35), (0.55, 0, 0.175))


class Watched(Lockstep):
    def __init__(self, *obstacles, **settings):
        scene = Scene(scene=obstacles)
        super().__init__(Settings().override(settings), scene)
        self.referee, self.log = Referee(self.arm, scene), []
        self.referee.watch(self.backend)
        self.on_tick = self.log.append

    def run(self, count):
        for _ in range(count):
            self.step()

    def reaches(self, goal):
        outcome = self.move_to(goal).outcome
        assert outcome.code == ErrorCode.SUCCESS, outcome
        return True

    def poses(self, since=0):
        return tcp_poses(self.arm.chain, np.array(self.referee.positions[since:]))


@pytest.mark.parametrize("robot", ["panda", "fr3"])
@pytest.mark.parametrize("index", [1, 6, 7])
def test_a_random_goal_is_reached_and_held(robot, index):
    result = attempt(*problem(robot, 4242, index))
    assert result.solved(0.002, 1), result.message
    assert (result.vetoed, result.creep < 1e-4) == (0, True)


@pytest.mark.parametrize(
    "changes",
    [{"planner.optimizer": "mppi"}, {"planner.optimizer": "random"}, {"planner.propagation": "point"}],
    ids=str,
)
def test_every_search_gets_over_a_wall(changes):
    with Watched(WALL, **changes) as stack:
        assert stack.reaches(LEFT) and stack.reaches(RIGHT) and not stack.referee.contact()


def test_the_guide_goes_round_an_obstacle_and_not_into_another_posture(arm):
    guide = Guide(FreeSpace(arm, Scene(scene=(box("block", (0.1, 0.07, 0.1), (0.5, 0, 0.05)),))))
    start = guide.targets.all(Goal(position=(0.5, 0.19, 0.06), orientation=DOWN), np.array(READY), 0)[0]
    course = guide.course(Goal(position=(0.58, -0.19, 0.03), orientation=DOWN), start, 0, Halt())
    assert np.abs(course.route.points - start).max() < 1.3


def test_without_the_guide_the_samples_find_their_way_round_a_ball():
    ball = Obstacle.parse({"sphere": {"radius": 0.04}, "position": (0.26, 0.18, 0.55)})
    with Watched(ball, **{"planner.guide": False}) as stack:
        assert stack.referee.touches(np.array([0.6, *READY[1:]]))
        assert stack.reaches(Goal(joints=SWUNG)) and not stack.referee.contact()


def test_a_seed_repeats_exactly():
    def run(seed):
        with Watched(WALL, seed=seed) as stack:
            stack.reaches(LEFT)
            return np.array(stack.referee.positions)

    assert np.array_equal(run(1), run(1)) and not np.array_equal(run(1), run(2))


def test_position_and_joint_goals_and_a_tool_offset():
    calibration = load_calibration(Settings())
    settings = Settings(tool={"offset": (0, 0, 0.1), "mass": 0.3})
    with Lockstep(
        settings, Scene(), calibration=calibration.model_copy(update={"context": Context.of(settings)})
    ) as stack:
        stack.move_to(Goal(position=(0.4, 0.2, 0.3)))
        np.testing.assert_allclose(
            Referee(stack.arm, Scene()).tcp(stack.backend.position).translation, (0.4, 0.2, 0.3), atol=0.002
        )
        assert "tool is" in stack.move_to(Goal(position=(0.4, 0, -0.02), orientation=DOWN)).outcome.message
        stack.move_to(Goal(joints=SWUNG))
        np.testing.assert_allclose(stack.backend.position, SWUNG, atol=0.005)


@pytest.mark.parametrize(
    ("goal", "code", "message"),
    [
        (Goal(position=(2, 0, 0.3)), ErrorCode.UNREACHABLE, "position: out of reach"),
        (Goal(position=(0.55, 0, 0.2), orientation=DOWN), ErrorCode.GOAL_IN_COLLISION, "obstacle 'wall'"),
        (Goal(joints=(0,) * 7), ErrorCode.INVALID_INPUT, "joints: panda_joint4 is 0 rad, outside its limits"),
        (Goal(position=(0.6, 0.1, 0.1), linear=True), ErrorCode.GOAL_IN_COLLISION, "on the straight line"),
    ],
)
def test_a_bad_goal_is_refused_at_once_and_disturbs_nothing(goal, code, message):
    with Watched(WALL) as stack:
        outcome = stack.move_to(goal).outcome
        assert (outcome.code, message in outcome.message, len(stack.log)) == (code, True, 1)
        running = stack.planner.move(LEFT)
        stack.run(2)
        assert stack.move_to(goal).outcome.code == code
        assert stack.finish(running).outcome.code == ErrorCode.SUCCESS


def test_a_walled_off_goal_ends_with_its_reason_and_the_next_one_works():
    with Watched(box("pin beside the shoulder", (0.01, 0.01, 0.01), (0, 0.115, 0.333)), start=SWUNG) as stack:
        assert stack.move_to(Goal(joints=(-1.2, *READY[1:]))).outcome.code == ErrorCode.NO_ROUTE
        assert stack.reaches(Goal(joints=(1.5, *READY[1:])))


def test_a_new_goal_preempts_a_cancel_ends_at_rest_and_time_runs_out():
    with Watched() as stack:
        first = stack.planner.move(LEFT)
        stack.run(20)
        second = stack.planner.move(RIGHT)
        stack.run(40)
        assert first.outcome.code == ErrorCode.PREEMPTED and np.abs(stack.backend.velocity).max() > 0.3
        stack.planner.cancel(second)
        assert stack.finish(second).outcome.code == ErrorCode.CANCELED
        assert np.abs(stack.backend.velocity).max() < 0.01
        assert stack.move_to(Goal(joints=SWUNG), timeout=0.2).outcome.code == ErrorCode.TIMEOUT


def test_a_speed_scale_slows_the_move():
    with Watched() as stack:
        stack.reaches(Goal(joints=(0.5, *READY[1:]), speed_scale=0.2))
        assert 0.3 < np.abs(stack.referee.velocities).max() < 0.2 * 2.175


def test_the_fingers_go_into_four_millimetres_of_room_and_slowly():
    with Watched(box("block", (0.04, 0.072, 0.1), (0.45, 0, 0.05))) as stack:
        assert stack.reaches(Goal(position=(0.45, 0, 0.08), orientation=DOWN)) and not stack.referee.contact()
        heights = stack.poses()[:, 2, 3]
        assert np.abs(np.diff(heights))[heights[1:] < 0.1].max() < 0.3 * np.abs(np.diff(heights)).max()


def test_an_obstacle_that_appears_is_avoided_and_one_that_goes_frees_its_place():
    with Watched() as stack:
        stack.reaches(LEFT)
        move = stack.planner.move(RIGHT)
        stack.run(4)
        stack.edit_scene(put=[WALL])
        assert stack.finish(move).outcome.code == ErrorCode.SUCCESS
        judge = Referee(stack.arm, Scene(scene=(WALL,)))
        judge.positions = stack.referee.positions[-8 * move.ticks :]
        assert not judge.contact()
        stack.edit_scene(remove=["wall"])
        assert stack.reaches(Goal(position=(0.5, 0, 0.2), orientation=DOWN))


def test_the_hand_reaches_into_a_mesh_bin():
    corners = [(x, y, z) for z in (0, 0.15) for x, y in ((-0.15, -0.2), (0.15, -0.2), (0.15, 0.2), (-0.15, 0.2))]
    sides = [
        triangle for a in range(4) for triangle in ((a, (a + 1) % 4, a + 4), ((a + 1) % 4, (a + 1) % 4 + 4, a + 4))
    ]
    mesh = Obstacle.parse({"name": "bin", "mesh": {"vertices": corners, "triangles": sides}, "position": (0.5, 0, 0)})
    with Lockstep(Settings(), Scene(scene=(mesh,))) as stack:
        outcomes = [stack.move_to(Goal(position=(0.5, y, 0.05), orientation=DOWN)).outcome for y in (0, 0.2, 0.38)]
        assert [each.code for each in outcomes] == [ErrorCode.SUCCESS, ErrorCode.GOAL_IN_COLLISION, ErrorCode.SUCCESS]


def test_an_allowed_obstacle_may_be_touched_by_the_hand():
    with Watched(box("button", (0.1, 0.2, 0.1), (0.45, 0, 0.05))) as stack:
        touching = Goal(position=(0.45, 0, 0.1098), orientation=DOWN, position_tolerance=0.0005)
        assert stack.move_to(touching).outcome.code == ErrorCode.GOAL_IN_COLLISION
        stack.edit_scene(allow=["button"])
        assert stack.reaches(touching)


def test_a_linear_move_and_an_approach_are_straight():
    with Watched() as stack:
        stack.reaches(LEFT.model_copy(update={"approach": 0.1}))
        points = stack.poses()[:, :, 3]
        assert np.abs(points[points[:, 2] < 0.21, :2] - LEFT.position[:2]).max() < 0.002
        since = len(points)
        stack.reaches(Goal(position=RIGHT.position, linear=True))
        assert np.abs(stack.poses(since)[:, [0, 2], 3] - (0.5, 0.12)).max() < 0.003


def test_the_tool_stays_upright_over_a_wall():
    with Watched(WALL) as stack:
        stack.reaches(LEFT)
        since = len(stack.referee.positions)
        assert stack.reaches(RIGHT.model_copy(update={"max_tilt": 0.1})) and not stack.referee.contact()
        assert np.arccos(-stack.poses(since)[:, 2, 2].max()) < 0.1


@pytest.mark.parametrize(("streamed", "most"), [(False, 0.003), (True, 0.01)])
def test_a_figure_of_eight_is_followed(streamed, most):
    assert rms_error(Settings(robot="fr3"), "upright", streamed, np.random.default_rng(0)) < most


def test_a_stream_that_jumps_is_not_overshot_and_a_blocked_one_takes_a_route():
    with Watched(WALL) as stack:
        for goal in (BESIDE, BESIDE.model_copy(update={"position": (0.4, 0.22, 0.4)}), LEFT, RIGHT):
            since = len(stack.referee.positions)
            for _ in range(90):
                stack.planner.follow(goal, stack.time)
                stack.run(2)
            assert stack.referee.miss(goal, stack.backend.position)[0] < 0.001
            assert not any(tick.state.applied.any() for tick in stack.log[-10:])
            assert goal.position[1] != 0.22 or stack.poses(since)[:, 1, 3].max() < 0.2205
        assert not stack.referee.contact()


def joint_trajectory(*points):
    return Trajectory.parse({"points": [{"time": time, "joints": (angle, *READY[1:])} for time, angle in points]})


def test_a_joint_trajectory_keeps_its_times_and_a_bad_one_is_refused():
    with Watched(box("post", (0.05, 0.05, 1), (0.1, -0.3, 0.5))) as stack:
        move = stack.planner.follow_trajectory(joint_trajectory((1, 0.5), (2, 0.2)))
        stack.run(52)
        assert stack.backend.position[0] == pytest.approx(0.5, abs=0.002)
        assert stack.finish(move).outcome.code == ErrorCode.SUCCESS
        for points, message in (
            ((0.1, 1.5), "of the speed cap"),
            ((3, -1.5), "obstacle 'post'"),
            ((3, 4), "outside its limits"),
        ):
            assert message in stack.finish(stack.planner.follow_trajectory(joint_trajectory(points))).outcome.message
        assert stack.backend.position[0] == pytest.approx(0.2, abs=0.001)


@pytest.mark.parametrize("rate", [5, 10, 30])
def test_a_jittery_policy_moves_the_arm_smoothly_and_its_silence_stops_it(rate):
    random = np.random.default_rng(rate)
    with Watched(source="policy") as stack:
        for sent in np.arange(0, 1.5, 1 / rate) + random.uniform(0, 0.2 / rate, round(1.5 * rate + 0.4)):
            stack.run(stack.arm.settings.ticks(sent - stack.time))
            stack.planner.policy(policies.joint_velocity([0.6, 0, 0, 0.3, 0, 0, 0]), stack.time)
        assert all(tick.verdict.admitted for tick in stack.log)
        np.testing.assert_allclose([tick.state.applied[0] for tick in stack.log[10:]], 0.6)
        stack.run(25)
        assert np.abs(stack.backend.velocity).max() < 1e-3


@pytest.mark.parametrize("robot", ["panda", "fr3"])
def test_a_policy_is_slowed_before_a_joint_limit(robot):
    with Watched(robot=robot, source="policy", start=SWUNG) as stack:
        for _ in range(110):
            stack.planner.policy(policies.joint_velocity([9, 0, 0, 0, 0, 0, 0]), stack.time)
            stack.step()
        assert all(tick.verdict.admitted for tick in stack.log) and not stack.referee.broken_limit()
        assert stack.arm.limits.upper[0] - stack.backend.position[0] < 0.03


def test_twists_and_trajectory_chunks_drive_the_arm_and_the_source_switches_through_a_stop():
    with Watched(source="policy") as stack:
        assert stack.move_to(BESIDE).outcome.code == ErrorCode.WRONG_SOURCE
        stack.planner.policy(
            policies.joint_trajectory(stack.arm, joint_trajectory((0.5, 0.2)), stack.planner.state), stack.time
        )
        stack.run(45)
        assert stack.backend.position[0] == pytest.approx(0.2, abs=0.001)
        for _ in range(25):
            stack.planner.policy(policies.twist(stack.arm, [0.1, 0, -0.05, 0, 0, 0]), stack.time)
            stack.step()
        np.testing.assert_allclose(np.diff(stack.poses(-2)[:, :, 3], axis=0)[0] / 0.0025, (0.1, 0, -0.05), atol=0.004)
        stack.planner.select_source("planner")
        switched = len(stack.log)
        assert stack.reaches(BESIDE)
        assert not all(tick.state.ramp.any() for tick in stack.log[switched : switched + 10])


def test_a_query_predicts_and_moves_nothing():
    with Watched(WALL) as stack:
        planner = stack.planner
        far, near = (
            planner.query.plan(goal, planner.state, planner.space) for goal in (LEFT, Goal(joints=(0.01, *READY[1:])))
        )
        assert (far.reaches_goal, near.reaches_goal, tuple(far.cost_terms)) == (False, True, TERMS)
        assert far.first_action.any() and stack.referee.miss(LEFT, far.route[-1])[0] < 0.002
        assert (np.diff(far.prediction.aleatoric, axis=0) > 0).all()
        assert not stack.step().verdict.proposed.any()


def test_the_example_cost_slows_the_hand_when_it_is_low():
    def speed_when_low(**changes):
        with Watched(**changes) as stack:
            stack.reaches(LEFT)
            points = stack.poses()[:, :, 3]
            return np.linalg.norm(np.diff(points, axis=0), axis=1)[points[1:, 2] < 0.25].max() / 0.0025

    assert (
        speed_when_low(**{"planner.cost": f"{SHARE}/examples/custom_cost.py:slow_when_low"})
        < 0.25
        < 0.4
        < speed_when_low()
    )


@pytest.mark.parametrize("index", range(3))
def test_a_crossing_obstacle_is_let_pass(index):
    assert cross((4242, index, False))[:2] == (False, True)
    assert cross((4242, index, True))[0]


def searches_of(stack, forgetful=False):
    """A growing list, for each search, of whether it ran after its tick's proposal and whether it kept the route."""
    pilot, searches = stack.planner.pilot, []

    def catch_up(deadline):
        waited = pilot.plan
        type(pilot).catch_up(pilot, deadline)
        if pilot.plan:
            searches.append((not waited, pilot.plan.confirms))
            if forgetful:  # so that no tick knows of a confirmation, and the next waits for its search
                pilot.plan = replace(pilot.plan, confirms=False)

    pilot.catch_up = catch_up
    return searches


@pytest.mark.parametrize("rate", [50, 100])
def test_a_search_that_runs_after_its_proposal_leaves_a_clear_move_as_it_was(rate):
    def move(forgetful):
        with Watched(rate=rate) as stack:
            searches = searches_of(stack, forgetful)
            stack.reaches(Goal(joints=(0.3, *READY[1:])))
            return [late for late, _ in searches], [tick.verdict.action for tick in stack.log]

    (deferred, actions), (never, expected) = move(False), move(True)
    assert all(deferred) and never[1:] == [False] * (len(deferred) - 1)
    np.testing.assert_array_equal(actions, expected)


def test_a_tick_waits_for_its_search_again_once_one_has_beaten_the_route():
    with Watched(rate=100) as stack:
        searches, move = searches_of(stack), stack.planner.move(Goal(joints=SWUNG))
        stack.run(15)
        stack.planner.pilot.search.tune(stack.arm.settings.override({"planner.weights.smoothness": 1e4}).planner)
        stack.run(20)
        assert (True, False) in searches and move.outcome is None
        assert [late for late, _ in searches[1:]] == [confirms for _, confirms in searches[:-1]]


@pytest.mark.parametrize("smoothness", [0.05, 5.0])
def test_a_scout_spares_most_samples_and_misses_no_search_that_beats_the_route(smoothness, monkeypatch):
    batches, terms = [], Objective.terms
    monkeypatch.setattr(Objective, "terms", lambda self, batch: batches.append(batch.shape[-1]) or terms(self, batch))
    with Watched(**{"planner.weights.smoothness": smoothness}) as stack:
        space, whole, scouted, samples = stack.planner.space, [], [], []
        search, move = Search(space, load_model(stack.arm)), stack.planner.move(Goal(joints=SWUNG))
        stack.run(2)
        for _ in range(30):
            state = stack.step().state
            _, run = search.prepare(state, replace(move.reference), space, stack.arm.speed_cap(), 0.0)
            for confirmed, scouting in ((whole, False), (scouted, True)):
                search.forget()
                batches.clear()
                confirmed.append(run(math.inf, scouting=scouting).confirms)
            samples.append(sum(batches))
    assert scouted == whole and all(whole) == (smoothness < 1)
    assert np.median(samples) == padded(stack.arm.settings.planner.samples // 4)


def test_a_move_is_not_done_while_the_speed_may_yet_be_above_that_of_rest():
    still = replace(ArmState.at_rest(np.array(READY)), covariance=SENSOR_COVARIANCE)
    assert at_rest(replace(still, velocity=np.full(7, 0.5 * REST_SPEED)))
    assert not at_rest(replace(still, velocity=np.full(7, 0.9 * REST_SPEED)))


def test_no_search_uses_its_device_for_the_first_time_in_a_tick(monkeypatch):
    """That is when a GPU compiles and records."""
    used, cost = set(), Device.cost
    monkeypatch.setattr(Device, "cost", lambda device, objective: used.add(device) or cost(device, objective))
    with Watched() as stack:
        planner = stack.planner
        for angle in (0.1, -0.1):
            ready = set(used)
            planner.pilot.search.tune(stack.arm.settings.override({"planner.iterations": 2}).planner)
            planner.query.plan(BESIDE, ArmState.at_rest(np.array(READY)), planner.space)
            stack.reaches(Goal(joints=(angle, *READY[1:])))
            assert used == ready
            planner.pilot, planner.query = planner.prepare(load_model(stack.arm))


def test_an_object_is_picked_and_placed():
    assert pick_and_place((4242, 1)) == ""


def test_a_held_object_is_part_of_the_arm_and_a_fixed_one_cannot_be_taken():
    long = box("rod", (0.3, 0.03, 0.04), (0.5, 0.25, 0.02), mass=0.3)
    with Watched(long, box("post", (0.03, 0.03, 0.1), (0.5, -0.25, 0.05))) as stack:
        stack.reaches(Goal(position=(0.5, -0.25, 0.085), orientation=DOWN))
        fixed = stack.grip(0.0, 20.0)
        assert (fixed.hand.grasping, fixed.held) == (True, "")
        stack.grip(0.08)
        stack.reaches(Goal(position=(0.5, 0.25, 0.02), orientation=DOWN))
        assert stack.grip(0.0, 40.0).held == "rod"
        stack.reaches(Goal(position=(0.5, 0.25, 0.2), linear=True))
        stack.run(40)
        assert abs(stack.planner.state.payload) < 0.05
        outcome = stack.move_to(Goal(position=(0.37, -0.25, 0.08), orientation=DOWN)).outcome
        assert "the held object" in outcome.message and "post" in outcome.message


def test_threads_change_no_plan(arm):
    state, goal = ArmState.at_rest(np.array(READY)), Goal(joints=READY, explore=1)
    answers = []
    for threads in (1, 3):
        space = FreeSpace(Arm(arm.settings.override({"planner.threads": threads, "planner.samples": 160})), Scene())
        answers.append(Query(space, load_model(arm)).plan(goal, state, space))
    assert answers[0].first_action.any() and answers[0].cost_terms == answers[1].cost_terms
    assert np.array_equal(answers[0].prediction.actions, answers[1].prediction.actions)


def test_late_commands_are_named_and_not_taken_for_a_blocked_route():
    with Lockstep(Settings(), Scene()) as stack:
        goal = Goal(joints=(0.6, *READY[1:]))
        for timeout, code, message in ((20, ErrorCode.SUCCESS, ""), (4.5, ErrorCode.TIMEOUT, "too late")):
            move = stack.planner.move(goal, timeout)
            for _ in range(250):
                stack.step(late=True)
            assert stack.finish(move).outcome.code == code and message in move.outcome.message
            goal = Goal(joints=READY)
