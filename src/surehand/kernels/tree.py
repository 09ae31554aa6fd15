"""A tree of bounding boxes over obstacles, laid out so that one loop walks it."""

from typing import Any

import numpy as np

from surehand.kernels.compile import inline, kernel
from surehand.kernels.frames import Vector
from surehand.messages import Array

BRANCH = -1


@kernel
def build_tree(boxes: Array) -> tuple[Array, Any]:
    """From (n, 6) lowest and highest corners to the nodes' boxes and links, in depth-first order.

    A node's links are the size of its subtree, to skip it by, and its box's index or BRANCH.
    """
    count = max(2 * len(boxes) - 1, 0)
    nodes, links, order = np.empty((count, 6)), np.empty((count, 2), np.int64), np.arange(len(boxes))
    pending = [(0, len(boxes))]
    for node in range(count):
        first, last = pending.pop()
        longest = 0
        for axis in range(3):
            low, high = np.inf, -np.inf
            for index in order[first:last]:
                low, high = min(low, boxes[index, axis]), max(high, boxes[index, axis + 3])
            nodes[node, axis], nodes[node, axis + 3] = low, high
            if high - low > nodes[node, longest + 3] - nodes[node, longest]:
                longest = axis
        links[node, 0], links[node, 1] = 2 * (last - first) - 1, order[first] if last - first == 1 else BRANCH
        if last - first > 1:
            middle = _split(boxes, order, first, last, longest)
            pending.append((middle, last))
            pending.append((first, middle))
    return nodes, links


@inline
def _split(boxes: Array, order: Any, first: int, last: int, axis: int) -> int:
    """Put the boxes whose centres are below the mean first, and return where the others start."""
    mean, middle = 0.0, first
    for place in range(first, last):
        mean += (boxes[order[place], axis] + boxes[order[place], axis + 3]) / (last - first)
    for place in range(first, last):
        if boxes[order[place], axis] + boxes[order[place], axis + 3] < mean:
            order[place], order[middle] = order[middle], order[place]
            middle += 1
    return middle if first < middle < last else (first + last) // 2


@inline
def within(nodes: Array, node: int, point: Vector, reach: float) -> bool:
    total = 0.0
    for axis in range(3):
        total += max(nodes[node, axis] - point[axis], point[axis] - nodes[node, axis + 3], 0.0) ** 2
    return total <= max(reach, 0.0) ** 2
