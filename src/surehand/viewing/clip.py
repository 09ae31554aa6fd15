"""The drawing as an animated GIF. It is rendered in software, and needs no display."""

from pathlib import Path

import numpy as np
import pybullet as bullet
from PIL import Image, ImageDraw, ImageFont

from surehand.errors import InputError
from surehand.robot.arm import Arm
from surehand.viewing import studio
from surehand.viewing.shapes import Colour, Drawing, Label, strokes

WIDTH, HEIGHT, FIELD_OF_VIEW = 640, 480, 45.0  # pixels and degrees
PIXELS_PER_METRE = 500  # of a line's width


class Clip:
    def __init__(self, arm: Arm) -> None:
        self._client = bullet.connect(bullet.DIRECT)
        self._studio = studio.Studio(arm, self._client)
        self._view = bullet.computeViewMatrixFromYawPitchRoll(
            studio.CAMERA_TARGET, studio.CAMERA_DISTANCE, studio.CAMERA_YAW, studio.CAMERA_PITCH, 0, 2
        )
        self._lens = bullet.computeProjectionMatrixFOV(FIELD_OF_VIEW, WIDTH / HEIGHT, 0.05, 10)
        self._font = ImageFont.load_default(15)

    def render(self, drawing: Drawing) -> Image.Image:
        """Lines lie on top of the solids, and labels in the corner."""
        self._studio.show(drawing)
        *_, colours, _, bodies = bullet.getCameraImage(
            WIDTH, HEIGHT, self._view, self._lens, lightDirection=(2, -1, 3), physicsClientId=self._client
        )
        pixels = np.array(colours, np.uint8).reshape(HEIGHT, WIDTH, 4)[..., :3]
        pixels[np.reshape(bodies, (HEIGHT, WIDTH)) < 0] = _bytes((*studio.BACKGROUND, 1))[:3]
        image = Image.fromarray(pixels)
        pen = ImageDraw.Draw(image, "RGBA")
        camera = np.reshape(self._view, (4, 4)) @ np.reshape(self._lens, (4, 4))
        for line in strokes(drawing):
            seen = np.c_[line.points, np.ones(len(line.points))] @ camera
            if (seen[:, 3] > 0).all():
                points = (seen[:, :2] / seen[:, 3:] * [1, -1] + 1) * [WIDTH / 2, HEIGHT / 2]
                pen.line(points.ravel().tolist(), _bytes(line.colour), max(1, int(line.width * PIXELS_PER_METRE)))
        top = 8.0
        for label in (shape for shape in drawing.shapes if isinstance(shape, Label)):
            pen.text((10, top), label.text, _bytes(label.colour), self._font)
            top = pen.textbbox((10, top), label.text, self._font)[3] + 8
        return image

    def close(self) -> None:
        bullet.disconnect(self._client)


def save_clip(path: Path, arm: Arm, drawings: list[Drawing], period: float) -> None:
    """Write drawings that are `period` seconds apart."""
    clip = Clip(arm)
    try:
        frames = (clip.render(drawing) for drawing in drawings)
        next(frames).save(path, save_all=True, append_images=frames, duration=round(1000 * period), loop=0)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    finally:
        clip.close()


def _bytes(colour: Colour) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colour)
