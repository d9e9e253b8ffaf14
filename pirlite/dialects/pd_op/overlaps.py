"""This module measures how boxes or polygons overlap, and does greedy non-maximum suppression."""

import numpy as np

from pirlite.runtime.dtypes import FLOAT64, Array

BLOCK = 64
"""How many regions are compared with the others at once."""
IS_LATER = ~np.tri(BLOCK, dtype=bool)
_MOST_EDGE_PAIRS = 2**16


class Boxes:
    """Boxes from rows of [left, top, right, bottom]. A `pixel` of 1 makes the bounds inclusive."""

    def __init__(self, rows: Array, pixel: float = 0.0) -> None:
        self.bounds, self.pixel = np.ascontiguousarray(rows.T), pixel
        sides = self.bounds[2:] - self.bounds[:2]
        self.areas: Array = np.where((sides < 0).any(0), 0, (sides + pixel).prod(0))

    def overlaps(self, rows: Array, columns: Array, wanted: Array | bool = True) -> Array:
        """Returns the intersection over union of each box in `rows` with each in `columns`.

        Most pairs are disjoint and need no arithmetic. They get 0, as do pairs that are not
        `wanted`.
        """
        left, top, right, bottom = self.bounds.take(rows, 1)[..., None]
        others = self.bounds.take(columns, 1)
        is_apart = others[0] > right
        is_apart |= others[1] > bottom
        is_apart |= others[2] < left
        is_apart |= others[3] < top
        table = np.zeros(is_apart.shape, self.bounds.dtype)
        pairs = np.flatnonzero(~is_apart if wanted is True else wanted & ~is_apart)
        row = pairs // max(len(columns), 1)
        table.ravel()[pairs] = self.of_pairs(rows[row], columns[pairs - row * len(columns)])
        return table

    def of_pairs(self, first: Array, second: Array) -> Array:
        """Returns the intersection over union of regions `first[i]` and `second[i]`, for each i."""
        one, other = self.bounds.take(first, 1), self.bounds.take(second, 1)
        width, height = np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2]) + self.pixel
        shared = width * height
        return np.asarray(shared / (self.areas[first] + self.areas[second] - shared))


class Polygons(Boxes):
    """Polygons, from rows with the x and the y of each corner in turn. They need not be convex."""

    def __init__(self, rows: Array) -> None:
        self.corners = rows.reshape(len(rows), rows.shape[1] // 2, 2)
        super().__init__(np.concatenate([self.corners.min(1), self.corners.max(1)], 1))
        starts = self.corners.astype(FLOAT64)
        self.areas = np.abs(_cross(starts, np.roll(starts, -1, 1)).sum(1)) / 2
        self.edges = _signed_edges(starts)

    def of_pairs(self, first: Array, second: Array) -> Array:
        step = max(_MOST_EDGE_PAIRS // self.edges.shape[2] ** 2, 1)
        shared = np.zeros(len(first))
        for at in range(0, len(first), step):
            one, other = (self.edges[:, each[at : at + step]] for each in (first, second))
            shared[at : at + step] = _shared_area(one[..., None], other[:, :, None])
        one, other = self.areas[first], self.areas[second]
        return np.where(one * other * shared == 0, 0, shared / (one + other - shared))


def _cross(first: Array, second: Array) -> Array:
    return np.asarray(first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0])


def _signed_edges(corners: Array) -> Array:
    """Returns the first x, the last x, the first y, the slope and the side of each polygon edge.

    The side is 1 if a line going down enters the polygon at the edge, and -1 if the line leaves. An
    edge changes sides where another edge crosses it, so it is cut into pieces there.
    """
    ends = np.stack([corners, np.roll(corners, -1, 1)])
    starts, ends = np.where(ends[0, ..., :1] < ends[1, ..., :1], ends, ends[::-1])
    runs, gaps = ends - starts, starts[:, None] - starts[:, :, None]
    own, other = runs[:, :, None], runs[:, None]
    along, along_other = (_cross(gaps, run) / _cross(own, other) for run in (other, own))
    crosses = (np.abs(along - 0.5) < 0.5 - 1e-9) & (np.abs(along_other - 0.5) < 0.5 - 1e-9)
    cuts = np.sort(np.where(crosses, along, 1))[..., : crosses.sum(2).max(initial=0) + 1]
    (left, top), (width, height) = np.moveaxis(starts, 2, 0), np.moveaxis(runs, 2, 0)
    slopes = np.where(width > 0, height / width, 0)
    xs = left[..., None] + np.insert(cuts, 0, 0, 2) * width[..., None]
    firsts, lasts = xs[..., :-1], xs[..., 1:]

    # A piece's side follows from how many edges pass above its middle. Ties go by their order.
    middles, order = (firsts + lasts) / 2, np.arange(corners.shape[1])[:, None]
    levels = top[..., None] + (middles - left[..., None]) * slopes[..., None]
    sides = np.ones_like(levels)
    for edge in range(corners.shape[1]):
        x, y, last, slope = (
            each[:, edge, None, None] for each in (left, top, ends[..., 0], slopes)
        )
        level = y + (middles - x) * slope
        is_above = (level < levels) | ((level == levels) & (edge < order))
        sides = np.where(is_above & (x <= middles) & (middles < last), -sides, sides)
    tops = top[..., None] + (firsts - left[..., None]) * slopes[..., None]
    parts = np.stack(np.broadcast_arrays(firsts, lasts, tops, slopes[..., None], sides))
    return parts.reshape(5, len(corners), corners.shape[1] * cuts.shape[2])


def _shared_area(one: Array, other: Array) -> Array:
    """Returns the area in which two polygons intersect, from their signed edges.

    On a vertical line, the shared length is half a signed sum of the gaps between edges.
    """
    first, last = np.maximum(one[0], other[0]), np.minimum(one[1], other[1])
    before, after = (
        one[2] + (x - one[0]) * one[3] - other[2] - (x - other[0]) * other[3] for x in (first, last)
    )
    both = np.abs(before) + np.abs(after)
    mean_gaps = np.where(before * after < 0, (before**2 + after**2) / both, both) / 2
    return np.asarray((one[4] * other[4] * mean_gaps * (last - first).clip(0)).sum((1, 2)) / -2)


def best_first(scores: Array, most: int = -1) -> Array:
    """Returns the indices of the `most` highest scores (-1: all), best first.

    The sort is stable.
    """
    if 0 <= most < len(scores):
        places = np.flatnonzero(are_best(scores, most))
        return places[best_first(scores[places])]
    if len(scores) > BLOCK:
        order = (-scores).argsort()  # many times faster than a stable sort
        if (np.diff(scores[order]) < 0).all():
            return order
    return (-scores).argsort(kind="stable")


def are_best(scores: Array, most: int) -> Array:
    """Returns a mask of the `most` highest scores (-1: all). Of equal scores, the first win."""
    if not 0 < most < len(scores):
        return np.full(len(scores), most != 0)
    least = np.partition(scores, -most)[-most]
    mask: Array = scores > least
    mask[np.flatnonzero(scores == least)[: most - np.count_nonzero(mask)]] = True
    return mask


def survivors(
    regions: Boxes,
    order: Array,
    threshold: float,
    eta: float = 1.0,
    most: int = -1,
    labels: Array | None = None,
) -> Array:
    """Returns the regions that greedy non-maximum suppression keeps, visiting them in `order`.

    A region is kept if it overlaps no kept region by more than `threshold`. While the threshold is
    above 0.5, each kept region multiplies it by `eta`. At most `most` regions are kept, and -1 is
    no limit. With `labels`, regions with different labels count as not overlapping.
    """
    kept, most = list[int](), len(order) if most < 0 else most
    limit = regions.bounds.dtype.type(threshold)
    worst = np.full(len(order), -np.inf, regions.bounds.dtype)  # largest overlap with a kept one

    def rivals(rows: Array, columns: Array) -> Array | bool:
        return True if labels is None else labels[rows, None] == labels[columns]

    while len(order) and len(kept) < most:
        is_adaptive = eta < 1 and limit > 0.5
        block, order = np.split(order, [1 if is_adaptive else BLOCK])
        worst, is_later = worst[len(block) :], IS_LATER[: len(block), : len(block)]
        spares = regions.overlaps(block, block, is_later & rivals(block, block)) <= limit
        spares |= ~is_later
        is_kept = np.ones(len(block), bool)
        for at in np.flatnonzero(~spares.all(1)).tolist():
            if is_kept[at]:
                is_kept &= spares[at]
        kept += (block := block[is_kept]).tolist()
        limit = limit * eta if is_adaptive else limit
        if len(order) and len(kept) < most:
            worst = np.maximum(worst, regions.overlaps(block, order, rivals(block, order)).max(0))
            order, worst = order[worst <= limit], worst[worst <= limit]
    return np.array(kept[:most], int)
