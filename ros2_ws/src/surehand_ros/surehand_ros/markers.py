"""A drawing as RViz markers."""

from functools import lru_cache

from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from surehand.messages import Array
from surehand.scene.obstacles import Mesh
from surehand.viewing.shapes import Ball, Boxes, Drawing, Label, Line, Shape, Solid, triangle_corners
from surehand_ros.client import pose

TEXT_HEIGHT = 0.035  # m
SMALLEST = 1e-4  # m; RViz warns of a scale of zero


class Markers:
    """Each message is whole, so that RViz may join at any time. A layer is a namespace, with its own tick box."""

    def __init__(self, frame: str) -> None:
        self._frame = frame
        self._shown: set[tuple[str, int]] = set()

    def message(self, drawing: Drawing) -> MarkerArray:
        markers = {
            (layer, index): marker_of(shape)
            for layer, shapes in drawing.layers.items()
            for index, shape in enumerate(shapes)
        }
        gone, self._shown = self._shown - markers.keys(), set(markers)
        markers |= {key: Marker(action=Marker.DELETE) for key in gone}
        for key, marker in markers.items():
            # The stamp stays zero, so that RViz waits for no transform. What a dead viewer drew fades out.
            marker.ns, marker.id, marker.header.frame_id, marker.lifetime.sec = *key, self._frame, 3
        return MarkerArray(markers=list(markers.values()))


def marker_of(shape: Shape) -> Marker:
    marker = Marker(color=ColorRGBA(**dict(zip("rgba", map(float, shape.colour), strict=True))))
    size: tuple[float, ...]
    match shape:
        case Line():
            marker.type, marker.points, size = Marker.LINE_STRIP, _points(shape.points), (shape.width, 0, 0)
        case Boxes():
            marker.type, marker.points, size = Marker.CUBE_LIST, _points(shape.centres), tuple(shape.size)
        case Ball():
            marker.type, marker.pose = Marker.SPHERE, pose(shape.centre.tolist()).pose
            size = (max(2 * shape.radius, SMALLEST),) * 3
        case Label():
            marker.type, marker.pose, marker.text = (
                Marker.TEXT_VIEW_FACING,
                pose(shape.position.tolist()).pose,
                shape.text,
            )
            size = (0.4 * TEXT_HEIGHT, 0, TEXT_HEIGHT)  # RViz2 takes x for the width of a space
        case Solid(each):
            marker.pose = pose(each.position, each.orientation).pose
            if each.box:
                marker.type, size = Marker.CUBE, each.box.size
            elif each.cylinder:
                marker.type, size = Marker.CYLINDER, (*[2 * each.cylinder.radius] * 2, each.cylinder.height)
            elif each.sphere:
                marker.type, size = Marker.SPHERE, (2 * each.sphere.radius,) * 3
            else:
                marker.type, marker.points, size = Marker.TRIANGLE_LIST, _mesh_points(each.mesh), (1, 1, 1)
    marker.scale = Vector3(x=float(size[0]), y=float(size[1]), z=float(size[2]))
    return marker


def _points(rows: Array) -> list[Point]:
    return [Point(x=x, y=y, z=z) for x, y, z in rows.tolist()]


@lru_cache(maxsize=32)
def _mesh_points(mesh: Mesh) -> list[Point]:
    return _points(triangle_corners(mesh))
