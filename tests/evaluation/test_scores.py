import itertools

import numpy as np
import pytest
from mask_makers import PERFECT, blobs, headline, result, save
from scipy.optimize import linear_sum_assignment
from skimage.metrics import variation_of_information
from sklearn import metrics

from acsfcm import AcsfcmError, evaluate
from acsfcm.core.errors import UsageError


def covering(predicted, truth):
    def iou(one, other):
        return (one & other).sum() / (one | other).sum()

    regions = [truth == label for label in np.unique(truth)]
    return sum(r.mean() * max(iou(r, predicted == label) for label in np.unique(predicted)) for r in regions)


@pytest.mark.parametrize("seed", range(6))
def test_scores_equal_other_libraries(seed):
    predicted, truth = blobs(seed, 2 + seed), blobs(seed + 50, 5)
    scores = evaluate(predicted, truth, match="none")
    flat = truth.ravel(), predicted.ravel()
    assert scores.pri == pytest.approx(metrics.rand_score(*flat))
    assert scores.ari == pytest.approx(metrics.adjusted_rand_score(*flat))
    assert scores.vi == pytest.approx(variation_of_information(truth, predicted).sum())
    assert scores.covering == pytest.approx(covering(predicted, truth))
    assert scores.mean_iou == pytest.approx(metrics.jaccard_score(*flat, average="macro"))
    assert scores.dice == pytest.approx(metrics.f1_score(*flat, average="macro"))
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(*flat))
    assert np.array_equal(scores.confusion[:, :-1], metrics.confusion_matrix(*flat))


@pytest.mark.parametrize("labels", [2, 4, 6])
def test_one_to_one_is_the_best_assignment(labels):
    predicted, truth = blobs(labels, labels), blobs(9)
    best = max((np.array(order)[predicted] == truth).mean() for order in itertools.permutations(range(6)))
    assert evaluate(predicted, truth).accuracy == pytest.approx(best)


def test_many_to_one_gives_each_label_its_commonest_class():
    predicted, truth = blobs(1, 9), blobs(2, 3)
    commonest = {label: np.bincount(truth[predicted == label]).argmax() for label in np.unique(predicted)}
    assert evaluate(predicted, truth, match="many-to-one").images[0].matches == commonest


@pytest.mark.parametrize("numbers", [[3, 2, 1, 0], [-7, 70000, 5, 2**31], [2**60, -(2**40), 0, 1]])
def test_numbering_does_not_matter(numbers):
    predicted, truth = blobs(3), blobs(4)
    renumbered = evaluate(np.array(numbers)[predicted], np.array(numbers[::-1])[truth])
    assert headline(renumbered) == pytest.approx(headline(evaluate(predicted, truth)))


@pytest.mark.parametrize(
    "truth",
    [
        blobs(0),
        np.zeros((5, 6), int),
        [[7]],
        np.arange(3000).reshape(50, 60),
        np.where(blobs(1) == 2, 255, blobs(2)),
    ],
)
@pytest.mark.parametrize("match", ["one-to-one", "many-to-one", "none"])
def test_a_truth_against_itself_is_perfect(truth, match):
    assert headline(evaluate(truth, truth, match=match)) == PERFECT


def test_zero_is_left_out_only_in_our_results():
    truth = np.repeat([[0, 0, 0, 1]], 4, axis=0)
    ours = evaluate(result(truth), truth)
    assert (ours.accuracy, ours.covering) == (0.25, 0.25)
    assert ours.confusion.tolist() == [[0, 0, 12], [0, 4, 0]]
    assert evaluate(result(truth * 0), truth).mean_iou == 0
    assert headline(evaluate(result(truth), result(truth))) == PERFECT


def test_people_are_averaged():
    predicted, people = blobs(0), [blobs(1), blobs(2, 6)]
    both, each = evaluate(predicted, people), [evaluate(predicted, person) for person in people]
    for key in "pri", "vi", "ari", "covering", "mean_iou", "accuracy":
        assert getattr(both, key) == pytest.approx(np.mean([getattr(one, key) for one in each]))
    assert both.classes == []


def test_a_stack_is_one_table():
    predicted, truth = np.stack([blobs(0), blobs(1)]) + 1, np.stack([blobs(2), blobs(3)])
    stack, side_by_side = evaluate(result(predicted), truth), evaluate(np.hstack(predicted), np.hstack(truth))
    assert (stack.pri, stack.mean_iou) == (side_by_side.pri, side_by_side.mean_iou)


def test_changing_an_array_afterwards_changes_no_score():
    predicted = blobs(0)
    scores = evaluate(predicted, blobs(0))
    predicted[:] = 0
    assert headline(scores) == PERFECT


def test_class_scores_are_pooled_over_a_folder(tmp_path):
    predicted, truth = [blobs(0), blobs(1, 2, (30, 20))], [blobs(2), blobs(3, 3, (30, 20))]
    for index in range(2):
        save(tmp_path / "p" / f"{index}.png", predicted[index])
        save(tmp_path / "t" / f"{index}.png", truth[index])
    scores = evaluate(tmp_path / "p", tmp_path / "t", match="none")
    flat = np.concatenate(truth, axis=None), np.concatenate(predicted, axis=None)
    assert [each.iou for each in scores.classes] == pytest.approx(metrics.jaccard_score(*flat, average=None))
    assert scores.pri == pytest.approx(np.mean([image.pri for image in scores.images]))
    objects = evaluate(tmp_path / "p", tmp_path / "t", match="none", instances=True)
    assert objects.mean_iou == scores.mean_iou_per_image


@pytest.mark.parametrize(
    ("truth", "options", "message"),
    [
        (blobs(0).T, {}, "64×48.*48×64.*rotated"),
        (blobs(0)[1:], {}, "64×48.*64×47.*never resized"),
        (np.random.default_rng(0).random((48, 64)) * 9, {}, "fractions"),
        (np.full((48, 64), np.nan), {}, "every pixel is ignored"),
        (np.zeros((48, 64)), {"ignore": 0}, "every pixel is ignored"),
        (np.zeros(5), {}, "shape"),
        (None, {}, "shape"),
        ([["a"]], {}, "must be numbers"),
        ([[1, 2], [3]], {}, "truth"),
        ("missing.png", {}, "no such file"),
        (blobs(0), {"scale": 2}, "no segmentation 2"),
    ],
)
def test_bad_input_names_the_cause(truth, options, message):
    with pytest.raises(AcsfcmError, match=message):
        evaluate(blobs(0), truth, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"match": "best"},
        {"match_per": "all"},
        {"scale": 0},
        {"ignore": "sky"},
        {"instances": True, "match_per": "set"},
    ],
)
def test_wrong_usage(options):
    with pytest.raises(UsageError):
        evaluate(blobs(0), blobs(0), **options)


@pytest.mark.parametrize("seed", range(5))
def test_the_assignment_equals_scipys(seed):
    predicted, truth = blobs(seed, 200, smoothness=2), blobs(seed + 50, 150, smoothness=2)
    table = metrics.cluster.contingency_matrix(predicted.ravel(), truth.ravel())
    dense = table[linear_sum_assignment(table, maximize=True)].sum() / truth.size
    assert evaluate(predicted, truth, as_stored=True).accuracy == pytest.approx(dense)


def test_objects_are_found_at_half_overlap():
    truth = np.array([[1, 1, 1, 1, 0, 2, 2, 2, 2, 0, 3, 3, 3, 3, 0, 0]])
    predicted = np.array([[5, 5, 6, 6, 0, 7, 7, 7, 7, 7, 0, 0, 0, 8, 0, 9]])
    scores = evaluate(predicted, truth, instances=True)
    assert (scores.object_f1, scores.count_error) == (2 * 2 / (3 + 5), 2 / 3)
    assert evaluate(predicted, truth).object_f1 is None
