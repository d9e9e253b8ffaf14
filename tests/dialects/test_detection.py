import numpy as np
import pytest

from pirlite.dialects.pd_op import detection
from pirlite.dialects.pd_op.overlaps import Polygons
from tests.support import noise, results_of


@pytest.mark.parametrize("keep", [0, 1, 7, 60])
def test_nms_that_stops_early_keeps_the_best_of_all(keep):
    corners = noise(1, 150, 2)
    boxes, scores = np.concatenate([corners, corners + 2], -1), noise(1, 4, 150).round(1)

    def rows(keep_top_k):
        options = {"score_threshold": -9, "keep_top_k": keep_top_k, "background_label": 2}
        return results_of(lambda b, x, y: b.multiclass_nms3(x, y, **options), x=boxes, y=scores)[0]

    whole = rows(-1)
    best = np.sort(np.argsort(-whole[:, 1], kind="stable")[:keep])
    np.testing.assert_array_equal(rows(keep), whole[best])


@pytest.mark.parametrize(
    ("other", "overlap"),
    [
        ([1, 0, 3, 0, 3, 2, 1, 2], 1 / 3),  # with edges in common
        ([0, 2, 2, 2, 2, 0, 0, 0], 1),  # the other way round
        ([1, 0, 2, 1, 1, 2, 0, 1], 1 / 2),
        ([0, 0, 2, 0, 0.5, 0.5, 0, 2], 1 / 4),  # not convex
    ],
)
def test_the_overlap_of_polygons(other, overlap):
    with np.errstate(all="ignore"):
        polygons = Polygons(np.array([[0, 0, 2, 0, 2, 2, 0, 2], other], "float32") + 1000)
        assert polygons.of_pairs(np.array([0]), np.array([1])) == pytest.approx([overlap])


def test_equal_scores_do_not_make_nms_try_every_box(monkeypatch):
    tried = []
    monkeypatch.setattr(
        detection, "survivors", lambda _, order, *rest: tried.extend(order) or order
    )
    boxes, scores = noise(1, 500, 4), np.ones((1, 8, 500), "float32")
    rows, *_ = results_of(lambda b, x, y: b.multiclass_nms3(x, y, keep_top_k=5), x=boxes, y=scores)
    assert len(rows) == 5
    assert len(tried) < 500
