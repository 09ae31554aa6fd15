"""Checks that a connected arm is the configured one, and gives it our limits and load."""

import franky
import numpy as np
import pinocchio as pin

from surehand.drivers.franky_connection import model_of
from surehand.errors import InputError
from surehand.robot.arm import LOAD_GYRATION, Arm
from surehand.scene.obstacles import Obstacle

HAND_MASS = 0.73  # kg


def check_identity(robot: franky.Robot, arm: Arm) -> None:
    """Raise an InputError unless the connected arm and its end effector are those that `arm` describes."""
    if (model := model_of(robot)) not in (None, arm.name):
        raise InputError(f"robot: the settings say {arm.name}, but the arm is of model {model}")
    state, hand = robot.state, _hand_in_flange(arm)
    configured = np.asarray(state.F_T_EE.matrix)
    tip = hand * pin.SE3(np.eye(3), np.array(arm.settings.tool.offset))
    same_frame = any(np.allclose(configured, ours.homogeneous, atol=2e-3) for ours in (hand, tip))
    if not same_frame or abs(state.m_ee - HAND_MASS) > 0.05:
        raise InputError(
            f"tool: the arm's end effector has {state.m_ee:.2f} kg and its TCP at {configured[:3, 3].round(4)} m from "
            f"the flange, where the Franka Hand has {HAND_MASS} kg and {hand.translation.round(4)} m, turned by -45°: "
            "select the Franka Hand in Desk, and declare what it carries in tool.mass, tool.centre and tool.offset"
        )


def _hand_in_flange(arm: Arm) -> pin.SE3:
    flange = arm.model.frames[arm.model.getFrameId(f"{arm.name}_link8")]
    return flange.placement.actInv(arm.hand_tcp)


def set_limits(robot: franky.Robot, arm: Arm) -> None:
    """Make franky's ramp the one that the prior assumes. franky's own ceilings are those of the other model.

    The dynamics factor goes into the limits. As a factor on each motion it would scale a lowered ceiling, and that
    joint would brake more weakly than the gate expects.
    """
    spec, factor = arm.spec, arm.settings.dynamics_factor
    velocity = np.minimum(spec.velocity, robot.joint_velocity_limit.max)
    for name, wanted, ceiling, table in (
        ("dynamics_factor", arm.actuator.acceleration, robot.joint_acceleration_limit.max, spec.acceleration),
        ("speed", arm.speed_cap(), velocity, spec.velocity),
    ):
        if (wanted > ceiling).any():
            most = np.floor(100 * np.min(ceiling / np.array(table))) / 100
            raise InputError(f"{name}: this franky build allows at most {most:g} on the {arm.name}")
    robot.joint_velocity_limit.set(velocity)
    robot.joint_acceleration_limit.set(arm.actuator.acceleration)
    robot.joint_jerk_limit.set(np.minimum(factor * np.array(spec.jerk), robot.joint_jerk_limit.max))


def set_load(robot: franky.Robot, arm: Arm, held: Obstacle | None) -> None:
    load = arm.load(held)
    centre = _hand_in_flange(arm).act(load.lever)
    robot.set_load(load.mass, centre.tolist(), (load.mass * LOAD_GYRATION**2 * np.eye(3)).ravel().tolist())
