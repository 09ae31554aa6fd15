"""The window node: the drawing in PyBullet's window. Closing it ends only this node."""

import signal

from surehand.viewing.window import Window
from surehand_ros.stage import run
from surehand_ros.watcher import Watcher


class WindowNode(Watcher):
    def __init__(self) -> None:
        super().__init__("window")
        self._window = Window(self.arm)
        self.listen(True)

    def draw(self) -> None:
        if (drawing := self.drawing()) and not self._window.show(drawing):
            signal.raise_signal(signal.SIGTERM)


def main() -> int:
    return run(WindowNode)
