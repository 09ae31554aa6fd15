"""A map of the surface around an object: where it has room, and a way from where it is to its goal."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt, map_coordinates
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from surehand.errors import ErrorCode, InputError
from surehand.kernels.probe import obstacles_at
from surehand.kernels.shapes import FENCE
from surehand.messages import Array
from surehand.models.pushed import Points
from surehand.planning.pushing.subject import Subject
from surehand.safety.space import FreeSpace
from surehand.scene.layout import label_of

CELL, BORDER = 0.01, 0.3  # m; the map reaches this far beyond the object's way
PROBE_REACH, LOWEST_PROBE = 0.008, 0.013  # m: around each probe, and above the surface, which it must not find
BASE_RADIUS = 0.2  # m
MARGIN, WANTED_ROOM = 0.005, 0.08  # m from the circle around the object; the second also fits the fingers
CRAMPED_COST = 8.0  # times the length of a way with no room
SIGHT_POINTS = np.linspace(0, 1, 40)


class Ground:
    """The object counts as the circle around it. It never changes, so threads may share it."""

    def __init__(self, space: FreeSpace, subject: Subject, goal: complex) -> None:
        """Raises an InputError if the object has no room at the goal, or no way there."""
        self.goal, ends = goal, np.array([[each.real, each.imag] for each in (subject.centre, goal)])
        self._space, self._name = space, subject.thing.name
        border = BORDER + subject.outline.radius
        x, y = (np.arange(low - border, high + border, CELL) for low, high in np.sort(ends, axis=0).T)
        self._cells = x[:, None] + 1j * y
        self._owners = _owners(space, subject, self._cells)
        distances, self._nearest = distance_transform_edt(self._owners == "", return_indices=True)
        self._room = CELL * distances - subject.outline.radius - MARGIN
        if (room := self.room(goal)) < 0:
            cause = f"{subject.thing.name!r} needs {-1000 * room:.0f} mm more room from {self.nearest(goal)}"
            raise InputError(f"position: at this goal {cause}", ErrorCode.GOAL_IN_COLLISION)
        self.least_room = min(0.0, float(self.room(subject.centre)) - MARGIN)  # it may leave a tight place
        self._way = np.array([subject.centre, goal])
        if not self._in_sight(subject.centre, self._way)[-1]:
            self._way = np.r_[self._searched(subject), goal]

    def shows(self, space: FreeSpace) -> bool:
        """Whether all but the object is as it was."""
        return not space.layout.has_movers and self._space.has_obstacles_of(space, but=self._name)

    def _indices(self, points: Points) -> Array:
        cells = (np.asarray(points) - self._cells[0, 0]) / CELL
        return np.array([cells.real.ravel(), cells.imag.ravel()])

    def _cell(self, point: complex) -> tuple[int, ...]:
        return tuple(self._indices(point)[:, 0].round().clip(0, np.subtract(self._room.shape, 1)).astype(int))

    def room(self, points: Points) -> Array:
        """What is left, m, with the object's centre at some points."""
        return map_coordinates(self._room, self._indices(points), order=1, mode="nearest").reshape(np.shape(points))

    def nearest(self, point: complex) -> str:
        """What is nearest to a point."""
        return str(self._owners[tuple(self._nearest[(slice(None), *self._cell(point))])])

    def ahead(self, point: complex) -> tuple[complex, float]:
        """The furthest place on the way that the object can head straight for, and the length that is left, m."""
        way = self._way[min(np.abs(self._way - point).argmin(), len(self._way) - 2) :]
        index = max([1, *np.flatnonzero(self._in_sight(point, way))])
        return way[index], abs(way[index] - point) + np.abs(np.diff(way[index:])).sum()

    def _in_sight(self, point: complex, way: Points) -> NDArray[np.bool_]:
        """For each place on a way, whether the straight line to it has as much room as the way itself."""
        needed = np.minimum.accumulate(np.minimum(self.room(way), min(WANTED_ROOM, float(self.room(point)))))
        return self.room(point + np.outer(way - point, SIGHT_POINTS)).min(axis=1) >= needed - MARGIN

    def _searched(self, subject: Subject) -> Points:
        numbers, room = np.arange(self._room.size).reshape(self._room.shape), self._room.ravel()
        inner = numbers[1:-1, 1:-1].ravel()
        ends = np.concatenate([[inner, inner + step] for step in (1, *(numbers[1, 0] + np.arange(-1, 2)))], axis=1)
        ends = ends[:, room[ends].min(axis=0) >= self.least_room - CELL / 2]
        cramped = np.square(np.maximum(1 - room[ends].min(axis=0) / WANTED_ROOM, 0))
        costs = np.abs(np.subtract(*self._cells.ravel()[ends])) * (1 + CRAMPED_COST * cramped)
        start, end = numbers[self._cell(subject.centre)], numbers[self._cell(self.goal)]
        graph = coo_array((costs, tuple(ends)), shape=(room.size, room.size)).tocsr()
        following, way = dijkstra(graph, directed=False, indices=end, return_predecessors=True)[1], [start]
        while way[-1] != end:
            if following[way[-1]] < 0:
                cause = f"no way to the goal is wide enough for {subject.thing.name!r}"
                raise InputError(f"position: {cause}", ErrorCode.NO_ROUTE)
            way.append(following[way[-1]])
        return self._cells.ravel()[way]


def _owners(space: FreeSpace, subject: Subject, cells: Points) -> Array:
    """For each cell, what keeps the object off it; empty if nothing does."""
    shapes, owners = space.shapes, np.full(cells.shape, "", object)
    counted = (shapes.rows[:, 3, 3] != FENCE) & (shapes.owners != label_of(subject.thing))

    def probed(points: Points, height: float) -> Array:
        places = np.column_stack([points.real.ravel(), points.imag.ravel(), np.full(points.size, height)])
        return obstacles_at(shapes.rows, shapes.nodes, shapes.links, counted, places, PROBE_REACH).reshape(points.shape)

    if probed(np.array(subject.centre), subject.bottom) >= 0:  # a scene need not show what the object stands on
        owners[probed(cells, subject.bottom) < 0] = "the edge of what it stands on"
    for height in np.arange(subject.bottom + LOWEST_PROBE, subject.top + LOWEST_PROBE, CELL):
        found = probed(cells, height)
        owners[found >= 0] = shapes.owners[found[found >= 0]]
    owners[np.abs(cells) < BASE_RADIUS] = "the arm's base"
    owners[[0, -1]] = owners[:, [0, -1]] = "the edge of the map"
    return owners
