"""A push with no goal, from which a model of the object can be learned."""

from collections.abc import Mapping
from concurrent.futures import Executor

from surehand.models.pushed_store import StoredObject
from surehand.planning.pushing.ground import Ground
from surehand.planning.pushing.push import STOP, Actions, Push
from surehand.planning.pushing.subject import Subject
from surehand.planning.pushing.tactics import AtPlay, Tactics
from surehand.scene.goals import Goal


class Play(Push):
    """Pushes the object about, around where it stands, until the time is up."""

    def __init__(self, name: str, seconds: float, executor: Executor) -> None:
        super().__init__(Goal(object=name, position=(0, 0, 0)), seconds, executor)
        self._left, self._last = 0.0, 0j

    def _tactics_with(self, models: Mapping[str, StoredObject]) -> Tactics:
        return AtPlay(self._arm.settings.seed)

    def _aim(self, subject: Subject) -> None:
        self.goal = self.goal.model_copy(update={"position": tuple(subject.pose[:3].tolist())})
        self._last = subject.centre

    @property
    def progress(self) -> float:
        return min(1.0, self.ticks / self._arm.settings.ticks(self.timeout)) if self.ticks else 0.0

    def _run_out_of_time(self) -> None:
        """That is how play ends, once the hand is clear."""

    def _measure(self, ground: Ground) -> None:
        """Any motion of the object, beyond the tracker's noise, is headway."""
        if (moved := abs(self._placing.centre - self._last)) > 5 * self._arm.settings.tracker.noise:
            self._left, self._last = self._left - moved, self._placing.centre

    def _is_done(self) -> Actions[bool]:
        yield STOP
        return self._is_late
