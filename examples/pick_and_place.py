"""Carry a block over a wall, upright. Start `surehand launch sim` first."""

from surehand_ros.client import Client, box

DOWN = (1, 0, 0, 0)

with Client() as arm:
    arm.update_scene(
        box("block", size=(0.04, 0.04, 0.06), position=(0.5, 0.2, 0.03), mass=0.2),
        box("wall", size=(0.3, 0.02, 0.2), position=(0.5, 0, 0.1)),
    )
    arm.grip()
    arm.move_to((0.5, 0.2, 0.04), DOWN, approach=0.08)
    print("holding", arm.grasp())
    arm.move_to((0.5, 0.2, 0.12), linear=True)
    # A held object keeps the gate's margin too, so it is let go 4 mm above the floor.
    arm.move_to((0.5, -0.2, 0.044), DOWN, approach=0.08, max_tilt=0.1)
    arm.grip()
    arm.move_to((0.5, -0.2, 0.15), linear=True)
    print("placed")
