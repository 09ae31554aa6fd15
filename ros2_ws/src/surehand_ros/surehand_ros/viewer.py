"""The viewer node: the drawing as RViz markers, and the marker that sets a goal."""

from visualization_msgs.msg import MarkerArray

from surehand_ros import topics
from surehand_ros.goal_marker import GoalMarker
from surehand_ros.markers import Markers
from surehand_ros.stage import run
from surehand_ros.watcher import Watcher


class ViewerNode(Watcher):
    def __init__(self) -> None:
        super().__init__("viewer")
        self._publisher = self.create_publisher(MarkerArray, topics.MARKERS, topics.PUBLISHED)
        self._markers = Markers(self.arm.base_frame)
        self._goal = GoalMarker(self)

    def draw(self) -> None:
        watched = self._publisher.get_subscription_count() > 0
        self.listen(watched)
        if watched and (drawing := self.drawing()):
            self._goal.follow_hand(drawing.position)
            self._publisher.publish(self._markers.message(drawing))


def main() -> int:
    return run(ViewerNode)
