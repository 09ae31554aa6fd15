"""Task files: a scene, a start and goals."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from surehand.scene.goals import Goal
from surehand.scene.obstacles import Scene
from surehand.schema import Joints, Number
from surehand.settings import READY, RobotName, Settings, Sim

DEFAULT_TIMEOUT, PUSH_TIMEOUT = 20.0, 60.0  # s


def default_timeout(goal: Goal) -> float:
    return PUSH_TIMEOUT if goal.object else DEFAULT_TIMEOUT


class Task(Scene):
    robot: RobotName = Settings().robot
    start: Joints = READY
    goals: tuple[Goal, ...] = Field(min_length=1, max_length=1000)
    timeout: Number = Field(DEFAULT_TIMEOUT, gt=0, le=3600)  # for each goal, s
    sim: Sim = Sim()

    def timeout_of(self, goal: Goal) -> float:
        return self.timeout if "timeout" in self.model_fields_set else default_timeout(goal)

    def settings(self, changes: Mapping[str, Any]) -> Settings:
        """The task's settings, with `changes` by dotted name on top."""
        return Settings(robot=self.robot, start=self.start, sim=self.sim).override(changes)


def load_scene(settings: Settings) -> Scene:
    """The scene that the settings name."""
    return Scene.read(settings.scene) if settings.scene else Scene()
