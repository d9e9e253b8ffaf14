import numpy as np
import pytest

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
