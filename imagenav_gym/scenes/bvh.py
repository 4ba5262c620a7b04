"""A 16-wide bounding volume hierarchy, built top down by the binned surface area heuristic."""

import numpy as np

from imagenav_gym.runtime import kernel
from imagenav_gym.scenes.layout import LINK_ROW, MAX_DEPTH, WIDE

BINS = 16
BALANCED_DEPTH = MAX_DEPTH - 7  # from here on children are equally full, and seven levels hold any scene
EMPTY = np.float32(1e30)  # an empty box reaches from +EMPTY to -EMPTY


def build_bvh(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes, (N, 7, WIDE) int32 as in `layout`, and each triangle's slot, for (T, 3, 3) float32 corners."""
    a, b, c = corners.swapaxes(0, 1)
    boxes = np.hstack([np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)])
    # Each split leaves two non-empty sides, but they are rarely so uneven as to need more nodes than this.
    capacity = len(corners) // 32 + 16
    slots = np.empty(len(corners), np.int32)
    while True:
        nodes = np.zeros((capacity, 7, WIDE), np.int32)
        order = np.arange(len(corners), dtype=np.int32)
        if count := _build(boxes.copy(), order, nodes, nodes.view(np.float32), slots):
            return nodes[:count], slots
        capacity *= 4


@kernel
def _clear(boxes: np.ndarray, row: int) -> None:
    for axis in range(3):
        boxes[row, axis] = EMPTY
        boxes[row, axis + 3] = -EMPTY


@kernel
def _grow(boxes: np.ndarray, row: int, others: np.ndarray, other: int) -> None:
    for axis in range(3):
        boxes[row, axis] = min(boxes[row, axis], others[other, axis])
        boxes[row, axis + 3] = max(boxes[row, axis + 3], others[other, axis + 3])


@kernel
def _area(boxes: np.ndarray, row: int) -> float:
    x = boxes[row, 3] - boxes[row, 0]
    y = boxes[row, 4] - boxes[row, 1]
    z = boxes[row, 5] - boxes[row, 2]
    return x * y + y * z + z * x


@kernel
def _bin(boxes: np.ndarray, row: int, axis: int, bounds: np.ndarray, child: int) -> int:
    """Which of `BINS` slices of the child's bounds holds this box's centre."""
    centre = (boxes[row, axis] + boxes[row, axis + 3]) * np.float32(0.5)
    extent = bounds[child, axis + 3] - bounds[child, axis] + np.float32(1e-20)
    return max(0, min(int((centre - bounds[child, axis]) * (np.float32(BINS) / extent)), BINS - 1))


@kernel
def _split(boxes: np.ndarray, order: np.ndarray, start: int, stop: int, bounds: np.ndarray, child: int) -> int:
    """Reorder the boxes in [start, stop), which fill `bounds[child]`, into two groups. Return the boundary."""
    bins = np.empty((BINS + 1, 6), np.float32)  # the last row accumulates
    counts = np.empty(BINS, np.int64)
    upper_area = np.empty(BINS, np.float32)
    total = len(bins) - 1
    best_cost, best_axis, best_bin = np.inf, -1, 0
    for axis in range(3):
        for i in range(BINS):
            _clear(bins, i)
            counts[i] = 0
        for row in range(start, stop):
            i = _bin(boxes, row, axis, bounds, child)
            _grow(bins, i, boxes, row)
            counts[i] += 1
        _clear(bins, total)
        for i in range(BINS - 1, 0, -1):
            _grow(bins, total, bins, i)
            upper_area[i] = _area(bins, total)
        _clear(bins, total)
        lower = 0
        for i in range(BINS - 1):
            _grow(bins, total, bins, i)
            lower += counts[i]
            upper = stop - start - lower
            if lower > 0 and upper > 0:
                # A leaf costs the same however full it is, so count leaves, not triangles.
                cost = _area(bins, total) * -(-lower // WIDE) + upper_area[i + 1] * -(-upper // WIDE)
                if cost < best_cost:
                    best_cost, best_axis, best_bin = cost, axis, i
    if best_axis < 0:
        return (start + stop) // 2

    middle = start
    for row in range(start, stop):
        if _bin(boxes, row, best_axis, bounds, child) <= best_bin:
            order[row], order[middle] = order[middle], order[row]
            for k in range(6):
                boxes[row, k], boxes[middle, k] = boxes[middle, k], boxes[row, k]
            middle += 1
    return middle


@kernel
def _enclose(bounds: np.ndarray, child: int, boxes: np.ndarray, start: int, stop: int) -> None:
    _clear(bounds, child)
    for row in range(start, stop):
        _grow(bounds, child, boxes, row)


@kernel
def _build(boxes: np.ndarray, order: np.ndarray, nodes: np.ndarray, planes: np.ndarray, slots: np.ndarray) -> int:
    """Fill `nodes` (`planes` is its float view) breadth first, and `slots`. Return the node count, or 0 if full."""
    spans = np.zeros((len(nodes), 2), np.int64)  # the rows of `boxes` under each node
    depths = np.zeros(len(nodes), np.int64)
    starts = np.empty(WIDE, np.int64)
    stops = np.empty(WIDE, np.int64)
    bounds = np.empty((WIDE, 6), np.float32)
    spans[0, 1] = len(boxes)
    node, node_count, leaf_count = 0, 1, 0
    while node < node_count:
        for child in range(WIDE):
            starts[child] = spans[node, 0]
            stops[child] = spans[node, 1 if child == 0 else 0]
            _enclose(bounds, child, boxes, starts[child], stops[child])

        # Split the largest child that is too full for a leaf, until the node is full.
        balanced = depths[node] >= BALANCED_DEPTH
        for new in range(1, WIDE):
            largest, largest_size = -1, -1.0
            for child in range(new):
                size = stops[child] - starts[child] if balanced else _area(bounds, child)
                if stops[child] - starts[child] > WIDE and size > largest_size:
                    largest, largest_size = child, size
            if largest < 0:
                break
            start, stop = starts[largest], stops[largest]
            middle = (start + stop) // 2 if balanced else _split(boxes, order, start, stop, bounds, largest)
            stops[largest], starts[new], stops[new] = middle, middle, stop
            _enclose(bounds, largest, boxes, starts[largest], stops[largest])
            _enclose(bounds, new, boxes, starts[new], stops[new])

        for child in range(WIDE):
            for k in range(6):
                planes[node, k, child] = bounds[child, k]
            if stops[child] - starts[child] > WIDE:
                if node_count == len(nodes):
                    return 0
                spans[node_count, 0], spans[node_count, 1] = starts[child], stops[child]
                depths[node_count] = depths[node] + 1
                nodes[node, LINK_ROW, child] = node_count
                node_count += 1
            elif stops[child] > starts[child]:
                for row in range(starts[child], stops[child]):
                    slots[order[row]] = leaf_count * WIDE + row - starts[child]
                nodes[node, LINK_ROW, child] = -1 - leaf_count
                leaf_count += 1
            else:
                nodes[node, LINK_ROW, child] = -1  # never entered; a valid leaf keeps even a NaN ray in bounds
        node += 1
    return node_count
