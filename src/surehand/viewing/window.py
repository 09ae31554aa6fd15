"""The drawing in PyBullet's own window."""

import os

import numpy as np
import pybullet as bullet

from surehand.errors import InputError
from surehand.robot.arm import Arm
from surehand.viewing import studio
from surehand.viewing.shapes import Drawing, Label, Line, spaced, strokes

DOT_SPACING, MOST_DOTS = 0.003, 600  # m, and for each line
LINE_HEIGHT, CAMERA_DISTANCE = 0.06, 1.3  # m


class Window:
    def __init__(self, arm: Arm) -> None:
        if not os.environ.get("DISPLAY"):
            raise InputError("gui:=true needs an X display, and DISPLAY is not set")
        names = ("red", "green", "blue")
        options = [f"--background_color_{name}={value}" for name, value in zip(names, studio.BACKGROUND, strict=True)]
        self._client = client = bullet.connect(bullet.GUI, options=" ".join(options))
        for feature in (bullet.COV_ENABLE_GUI, bullet.COV_ENABLE_SHADOWS, bullet.COV_ENABLE_MOUSE_PICKING):
            bullet.configureDebugVisualizer(feature, 0, physicsClientId=client)
        bullet.resetDebugVisualizerCamera(
            CAMERA_DISTANCE, studio.CAMERA_YAW, studio.CAMERA_PITCH, studio.CAMERA_TARGET, client
        )
        self._studio = studio.Studio(arm, client)
        self._dots = -1
        self._texts: dict[tuple[str, tuple[float, ...], tuple[float, ...]], int] = {}

    def show(self, drawing: Drawing) -> bool:
        """Returns False once the user has closed the window."""
        try:
            self._studio.show(drawing)
            self._show_lines(strokes(drawing))
            self._show_labels([shape for shape in drawing.shapes if isinstance(shape, Label)])
        except bullet.error:
            if bullet.isConnected(self._client):
                raise
            return False
        return True

    def _show_lines(self, lines: list[Line]) -> None:
        """As dots: PyBullet takes a frame's time for each line segment, but any number of dots at once."""
        dots, colours = [np.zeros((1, 3))], [np.zeros((1, 3))]  # it refuses an empty list
        for line in lines:
            dots.append(spaced(line.points, DOT_SPACING, MOST_DOTS))
            colours.append(np.tile(line.colour[:3], (len(dots[-1]), 1)))
        lists, older = (np.vstack(dots).tolist(), np.vstack(colours).tolist()), self._dots
        self._dots = bullet.addUserDebugPoints(*lists, pointSize=2, physicsClientId=self._client)
        if older >= 0:
            bullet.removeUserDebugItem(older, self._client)

    def _show_labels(self, labels: list[Label]) -> None:
        wanted = {
            (text, tuple(label.position - [0, 0, row * LINE_HEIGHT]), label.colour[:3])
            for label in labels
            for row, text in enumerate(label.text.splitlines())
        }
        for key in self._texts.keys() - wanted:
            bullet.removeUserDebugItem(self._texts.pop(key), self._client)
        for key in wanted - self._texts.keys():
            self._texts[key] = bullet.addUserDebugText(*key, physicsClientId=self._client)
