"""The simulator's scene, and grasps by contact alone."""

import numpy as np
import pinocchio as pin
import pytest
from ticker import Ticker

from surehand.drivers.bullet import BulletBackend
from surehand.errors import InputError
from surehand.messages import Grip
from surehand.robot.arm import Arm
from surehand.scene.obstacles import Obstacle, Scene
from surehand.scene.world import World
from surehand.settings import READY, Settings

ZERO = np.zeros(7)
CUBE = {"box": {"size": (0.04, 0.04, 0.04)}}
BALL = {"sphere": {"radius": 0.02}}


class Table(Ticker):
    """An arm whose open fingers are around the spot 3 cm above a stand."""

    def __init__(self, **changes):
        self.arm = arm = Arm(Settings().override(changes))
        self.spot = self.hand(np.array(READY)).translation
        stand = Obstacle(name="stand", box={"size": (0.06, 0.1, 0.02)}, position=tuple(self.spot - [0, 0, 0.04]))
        self.world = World.of(Scene(scene=(stand,)))
        super().__init__(BulletBackend(arm, self.world), arm.settings.period, paced=False)

    def hand(self, position=None):
        data = self.arm.model.createData()
        pin.forwardKinematics(self.arm.model, data, self.backend.position if position is None else position)
        return data.oMi[7] * self.arm.hand_tcp

    def show(self, world):
        self.world = world
        self.backend.set_world(world)

    def put(self, name, position, **fields):
        self.show(self.world.edited(self.time, [Obstacle(name=name, position=tuple(position), **fields)]))

    def remove(self, name):
        self.show(self.world.edited(self.time, remove=[name]))

    def grip(self, serial, width, force=0.0):
        self.backend.grip(Grip(serial, width, force))
        return self.until(lambda reading: reading.hand.done == serial, ZERO).hand

    def pick(self, shape=None, mass=0.5, force=40.0, offset=0.0):
        self.put("part", self.spot + np.array([0, offset, 0]), mass=mass, **(shape or upright_box(0.04)))
        hand = self.grip(1, 0.0, force)
        self.show(self.world.picked_up("part", self.hand()))
        self.remove("stand")
        return hand

    def where(self, name):
        return self.backend.pose_of(name)[:3]

    def in_hand(self):
        return self.hand().actInv(pin.XYZQUATToSE3(self.backend.pose_of("part")))


def upright_box(width):
    return {"box": {"size": (width, width, 0.06)}}


def upright_cylinder(width):
    return {"cylinder": {"radius": width / 2, "height": 0.06}}


@pytest.fixture
def table(request):
    table = Table(**getattr(request, "param", {}))
    yield table
    table.backend.close()


@pytest.mark.parametrize("table", [{"robot": name, "dynamics_factor": 0.7} for name in ("panda", "fr3")], indirect=True)
@pytest.mark.parametrize("shape", [upright_box, upright_cylinder])
@pytest.mark.parametrize("width", [0.03, 0.06])
def test_a_grasp_holds_through_full_speed_moves(table, shape, width):
    hand = table.pick(shape(width), offset=0.004)
    assert hand.grasping and not hand.error and hand.width == pytest.approx(width, abs=1e-3)
    start = table.in_hand()
    assert abs(start.translation[1]) < 5e-4  # geared fingers centre it
    for signs in ([1, -1, 1, 1, 1, 1, 1], [-1, 1, 1, 1, -1, 1, -1]):
        for direction in (1, -1):
            for velocity in (direction * np.array(signs) * table.arm.speed_cap(), ZERO):
                assert table.run(0.4, velocity).hand.grasping
                slip = start.actInv(table.in_hand())
                assert np.linalg.norm(slip.translation) < 1e-3
                assert np.linalg.norm(pin.log3(slip.rotation)) < 0.05


def test_too_weak_a_grasp_loses_the_object(table):
    assert table.pick(mass=0.5, force=1.5).grasping
    assert not table.run(1.0, ZERO).hand.grasping
    assert table.where("part")[2] < 0.1


def test_a_halt_keeps_hold_and_opening_lets_go(table):
    table.pick()
    assert table.grip(2, np.nan).grasping and table.run(0.3, ZERO).hand.grasping
    assert not table.grip(3, 0.08).grasping
    table.run(0.5, ZERO)
    assert table.where("part")[2] < 0.1


def test_a_blocked_move_is_an_error(table):
    table.put("part", table.spot, mass=0.1, **upright_box(0.04))
    hand = table.grip(1, 0.01)
    assert "stopped at 0.0" in hand.error and not hand.grasping


def test_a_declared_object_does_not_make_the_arm_sag(table):
    table.pick(mass=1.0)
    declared = np.abs(table.run(0.5, ZERO).position - READY).max()
    table.show(table.world.let_go(table.hand()))
    assert np.abs(table.run(0.5, ZERO).position - READY).max() > 5 * declared


def test_the_servo_is_steady_when_a_heavy_declared_object_is_gone(table):
    table.show(World(held=Obstacle(name="part", position=(0, 0, 0.02), mass=3.0, **CUBE)))
    assert np.abs(table.run(1.0, ZERO).velocity).max() < 0.01


def test_a_loose_body_is_moved_only_when_the_user_moves_it(table):
    table.put("part", (0.6, 0.3, 0.2), mass=0.2, **CUBE)
    table.run(0.8, ZERO)
    fallen = table.where("part")
    assert fallen[2] == pytest.approx(0.02, abs=1e-3)
    table.show(World.model_validate_json(table.world.model_dump_json()))
    table.show(table.world.picked_up("part", table.hand()))
    table.show(table.world.let_go(table.hand()))
    table.remove("stand")
    np.testing.assert_array_equal(table.where("part"), fallen)
    table.put("part", (0.5, 0.3, 0.1), mass=0.2, **CUBE)
    np.testing.assert_allclose(table.where("part"), (0.5, 0.3, 0.1))


def test_obstacles_are_added_moved_replaced_and_removed(table):
    def resting_height():
        table.run(0.6, ZERO)
        return table.where("part")[2]

    table.put("shelf", (0.6, -0.4, 0.2), box={"size": (0.2, 0.2, 0.2)})
    table.put("shelf", (0.6, 0.4, 0.2), box={"size": (0.2, 0.2, 0.2)})
    table.put("part", (0.6, 0.4, 0.33), mass=0.2, **CUBE)
    assert resting_height() == pytest.approx(0.32, abs=2e-3)
    table.put("shelf", (0.6, 0.4, 0.2), box={"size": (0.2, 0.2, 0.1)})
    assert resting_height() == pytest.approx(0.27, abs=2e-3)
    table.remove("shelf")
    assert resting_height() == pytest.approx(0.02, abs=2e-3)
    with pytest.raises(InputError, match="shelf"):
        table.where("shelf")


def test_a_mesh_is_concave(table):
    rim = [(0.2, 0.2, 0.1), (-0.2, 0.2, 0.1), (-0.2, -0.2, 0.1), (0.2, -0.2, 0.1)]
    funnel = {"vertices": [*rim, (0, 0, 0)], "triangles": [(side, (side + 1) % 4, 4) for side in range(4)]}
    table.put("funnel", (0.6, 0.5, 0.2), mesh=funnel)
    table.put("ball", (0.6, 0.5, 0.33), mass=0.1, **BALL)
    table.run(1.0, ZERO)
    assert table.where("ball")[2] == pytest.approx(0.222, abs=5e-3)


def test_a_moving_obstacle_keeps_to_the_worlds_time_and_pushes(table):
    table.run(0.4, ZERO)
    pusher = Obstacle(name="pusher", position=(0.6, 0.0, 0.021), velocity=(0, 0.2, 0), **CUBE)
    table.show(World(scene=(pusher,), time=0.1))
    table.put("part", (0.6, 0.15, 0.02), mass=0.2, **CUBE)
    table.run(1.0, ZERO)
    np.testing.assert_allclose(table.where("pusher"), (0.6, 0.2 * (table.time - 0.1), 0.021), atol=1e-6)
    assert table.where("part")[1] == pytest.approx(table.where("pusher")[1] + 0.04, abs=0.01)


def test_unnamed_obstacles_stay():
    shelf = Obstacle(position=(0.6, 0.4, 0.1), box={"size": (0.2, 0.2, 0.2)})
    backend = BulletBackend(Arm(Settings()), Scene(scene=(shelf,)))
    backend.set_world(World(scene=(Obstacle(name="part", position=(0.6, 0.4, 0.23), mass=0.2, **CUBE),)))
    backend.read(0.5)
    assert backend.pose_of("part")[2] == pytest.approx(0.22, abs=2e-3)
    backend.close()
