import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from riceleaf_tools.metrics import classification


@given(st.lists(st.tuples(*[st.sampled_from("abc")] * 2), min_size=1, max_size=40))
def test_the_scores_are_scikit_learns_and_the_interval_is_scipys(pairs):
    truth, guesses = zip(*pairs, strict=True)
    ours = classification.summary(truth, guesses, range(len(pairs)), "abc")
    theirs = metrics.precision_recall_fscore_support(truth, guesses, labels=list("abc"), zero_division=np.nan)
    for key, values in zip(("precision", "recall", "f1", "photos"), theirs, strict=True):
        np.testing.assert_allclose(np.array([row[key] for row in ours["classes"].values()], float), values)
    interval = stats.binomtest(ours["right"], len(pairs)).proportion_ci(method="wilson")
    assert ours["accuracy_interval"] == pytest.approx(list(interval), abs=1e-9)


def test_photos_of_one_scene_narrow_the_interval_no_more_than_one():
    hits = np.arange(10) < 7
    alone = classification.proportion(hits, np.arange(10))
    assert classification.proportion(hits.repeat(5), np.arange(10).repeat(5)) == pytest.approx(alone)


def test_the_interval_of_f1_holds_the_true_value_95_times_in_100():
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(400):
        truth = rng.random(60) < 0.5
        guesses = truth ^ (rng.random(60) < 0.2)
        row = classification.summary(*np.where([truth, guesses], "a", "b").tolist(), range(60), "a")["classes"]["a"]
        covered.append(row["f1_interval"][0] <= 0.8 <= row["f1_interval"][1])
    assert 0.92 <= np.mean(covered) <= 0.98
