import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.weightstats import ttest_ind

from riceleaf.reports import verdict
from riceleaf.study import outcomes, power, statistics
from riceleaf_tools.metrics import ap
from riceleaf_tools.vision.boxes import Boxes


@given(st.integers(0, 1000), st.integers(2, 12))
def test_seeds_of_one_fold_get_scipys_paired_test(seed, count):
    before, after = np.random.default_rng(seed).normal(0.5, 0.05, (2, 1, count))
    ours, theirs = statistics.paired(after - before), stats.ttest_rel(after[0], before[0])
    assert (ours.p, ours.low, ours.high) == pytest.approx((theirs.pvalue, *theirs.confidence_interval()))
    assert statistics.plain(before, after) == pytest.approx(ttest_ind(before[0], after[0])[1])


@given(st.integers(0, 1000), st.integers(2, 10), st.integers(1, 4))
def test_overlapping_folds_widen_scipys_test_by_nadeau_and_bengios_factor(seed, folds, seeds):
    differences = np.random.default_rng(seed).normal(0.02, 0.05, (folds, seeds))
    ours, theirs = statistics.paired(differences), stats.ttest_1samp(differences.mean(1), 0)
    factor = np.sqrt(1 + folds / (folds - 1))
    assert ours.p == pytest.approx(2 * stats.t.sf(abs(theirs.statistic) / factor, theirs.df))
    assert ours.high - ours.low == pytest.approx(factor * np.ptp(theirs.confidence_interval()))
    assert ours.mean == pytest.approx(differences.mean())


def test_a_single_difference_gets_no_test_and_equal_arms_a_p_of_one():
    assert statistics.paired(np.array([[0.3]])) == statistics.Test(0.3)
    assert statistics.paired(np.zeros((3, 2))).p == 1
    assert statistics.finding(None, (0.1, 0.2)) == 0
    assert [statistics.finding(0.01, scenes) for scenes in [(0.1, 0.2), (-0.1, 0.2), (-0.2, -0.1)]] == [1, 0, -1]


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_matches_statsmodels(values):
    assert statistics.holm([None, *values]) == [None, *map(pytest.approx, multipletests(values, method="holm")[1])]


def share_called_different(rng, folds, seeds, arms, gain=0.0, studies=1500):
    """Scores vary by fold and seed, and by luck that folds with shared training photos share."""
    called = 0
    for _ in range(studies):
        of_photos = rng.normal(0, 0.03, (1 + arms, folds, 1))  # What each fold's photos do for each arm,
        trained_on = (of_photos.sum(1, keepdims=True) - of_photos) / (folds - 1)  # when trained on and when scored.
        scores = (
            rng.normal(0, 0.1, (folds, 1))
            + 0.3 * trained_on
            + of_photos
            + rng.normal(0, 0.03, (1 + arms, folds, seeds))
        )
        values = statistics.holm([statistics.paired(one + gain - scores[0]).p for one in scores[1:]])
        called += min(values) <= statistics.LEVEL
    return called / studies


@pytest.mark.parametrize(("folds", "seeds", "arms"), [(3, 2, 1), (5, 1, 1), (5, 3, 5), (10, 2, 2)])
def test_identical_arms_are_called_different_no_more_often_than_the_level(folds, seeds, arms):
    assert share_called_different(np.random.default_rng(0), folds, seeds, arms) <= statistics.LEVEL


def test_a_real_gain_is_found():
    assert share_called_different(np.random.default_rng(0), 5, 2, 1, gain=0.2, studies=200) > 0.9


@pytest.mark.parametrize(("folds", "seeds", "arms"), [(5, 2, 5), (3, 1, 1), (10, 3, 2), (1, 6, 1)])
def test_the_gain_that_a_design_is_said_to_find_is_found_four_times_in_five(folds, seeds, arms):
    rng = np.random.default_rng(0)
    scenes = 40 if folds > 1 else 10**6
    gain = power.smallest_gain(folds, seeds, arms, scenes)
    of_scenes = rng.normal(0, power.PER_SCENE / np.sqrt(scenes), (1000, folds, 1))
    studies = gain + of_scenes + rng.normal(0, power.PER_TRAINING, (1000, folds, seeds))
    found = [arms * statistics.paired(study).p <= statistics.LEVEL for study in studies]
    assert np.mean(found) == pytest.approx(power.POWER, abs=0.04)


def test_one_training_an_arm_finds_nothing():
    assert power.smallest_gain(1, 1, 1, 100) is None


def compared(gains, scenes=(-0.01, 0.02), arm="gan"):
    test = statistics.paired(np.array(gains)[:, None])
    return outcomes.Comparison("ssd", arm, True, test, test.p, scenes)


@pytest.mark.parametrize(
    ("comparison", "finding", "words"),
    [
        (compared([-0.05, 0.11]), "undecided", "wider than the whole scale"),
        (compared([-0.014, 0.055, -0.014]), "undecided", "undecided whether the GAN helps"),
        (compared([0.02]), "undecided", "gives no interval"),
        (compared([0.0, 0.01, -0.01, 0.005, 0.0]), "no gain of 0.05", "no gain as large as 0.05"),
        (compared([0.0, 0.01, -0.01, 0.005, 0.0], (-0.06, 0.07)), "undecided", "undecided"),
        (compared([0.1, 0.11, 0.09], (0.07, 0.13)), "gain", "The GAN helped"),
        (compared([-0.1, -0.11, -0.09], (-0.13, -0.07)), "loss", "The GAN hurt"),
    ],
)
def test_a_result_is_undecided_unless_it_shows_a_change_or_rules_out_a_gain(comparison, finding, words):
    assert comparison.finding == finding
    assert words in outcomes.verdict([comparison])


def test_one_undecided_arm_keeps_the_verdict_undecided():
    flat = compared([0.0, 0.01, -0.01, 0.005, 0.0], arm="flat")
    assert "undecided whether the GAN helps: its most promising arm, noisy" in outcomes.verdict(
        [flat, compared([-0.1, 0.09, -0.02], arm="noisy")]
    )


def detections(rng, truth, quality):
    """Each true box is found with this chance, among as many false alarms."""
    found = [t[rng.random(len(t)) < quality] for t in truth]
    return [
        Boxes.of(
            [*f.xyxy, [50, 50, 60, 60]], ["spot"] * (len(f) + 1), [*rng.uniform(0.3, 1, len(f)), rng.uniform(0, 0.7)]
        )
        for f in found
    ]


def test_redrawing_scenes_equals_scoring_the_redrawn_photos():
    rng, truth = np.random.default_rng(0), [Boxes.of([[0, 0, 9, 9], [20, 20, 29, 29]], ["spot"] * 2)] * 12
    found, scenes = detections(rng, truth, 0.7), np.arange(12) // 2
    [ours] = ap.redrawn([ap.match(truth, found, ["spot"])], scenes, seed=3, draws=20)
    for score, times in zip(ours, np.random.default_rng(3).multinomial(6, [1 / 6] * 6, 20), strict=True):
        again = [found[photo] for photo in np.repeat(np.arange(12), times[scenes])]
        assert score == pytest.approx(ap.mean_ap(ap.match(truth, again, ["spot"]))[ap.AT_50], abs=0.01)


def test_a_difference_too_small_to_print_is_no_finding():
    """Two detectors that have learnt nothing differ steadily, but by next to nothing."""
    truth = [Boxes.of([[0, 0, 9, 9]], ["spot"])] * 20

    def one_hit_after(misses):
        rows = [[50, 50, 60, 60]] * misses + [[0, 0, 9, 9]]
        return ap.match(truth, [Boxes.of(rows, ["spot"] * len(rows), -np.arange(len(rows)))] * 20, ["spot"])

    assert "no measurable" in verdict.compare("d", one_hit_after(99), one_hit_after(100), range(20))["verdict"]
    assert "hurt" in verdict.compare("d", one_hit_after(1), one_hit_after(2), range(20))["verdict"]
    assert statistics.finding(0.001, (-2e-5, -1e-5)) == 0


def test_the_scene_interval_is_as_wide_as_scipys_bootstrap():
    rng, truth = np.random.default_rng(1), [Boxes.of([[0, 0, 9, 9], [20, 20, 29, 29]], ["spot"] * 2)] * 60
    runs, scenes = [ap.match(truth, detections(rng, truth, q), ["spot"]) for q in (0.6, 0.8)], np.arange(60) // 3

    def gain(drawn):
        weights = np.bincount(drawn, minlength=20)[scenes]
        return ap.mean_ap(runs[1], weights)[0] - ap.mean_ap(runs[0], weights)[0]

    theirs = stats.bootstrap([np.arange(20)], gain, n_resamples=1000, method="percentile", rng=0).confidence_interval
    before, after = ap.redrawn(runs, scenes)
    assert statistics.scene_interval([(after - before)[None]]) == pytest.approx(tuple(theirs), abs=0.02)
