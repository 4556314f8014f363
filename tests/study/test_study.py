"""A whole study, killed midway."""

import json
import shutil
import subprocess
import sys
import time
from collections import Counter, defaultdict

import pytest
from helpers import read_csv, riceleaf
from PIL import Image

from detect_tf import checkpoint
from riceleaf.pipeline.plan import Plan
from riceleaf.study import audit
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("whole study")]
ARMS = ["--arm", "gan_unfiltered:teacher=0.05,finish=0.5", "--arm", "real_lesions"]
SIZE = ["--preset", "demo", "--folds", 2, "--seeds", 1, "--steps", 60, "--kimg", 0.5, "--size", 16, "--count", 12]


def times(out):
    paths = [*out.glob("*/arms/*/result.json"), *out.glob("*/gan/training.json"), *out.glob("*/tfrecords/train.record")]
    return {path: path.stat().st_mtime_ns for path in paths}


@pytest.fixture(scope="module")
def study(leaves, tmp_path_factory):
    """Every third leaf has a mirrored copy, which must stay on its side."""
    shutil.copytree(leaves, data := tmp_path_factory.mktemp("study") / "leaves")
    for path in sorted(data.rglob("*.png"))[::3]:
        Image.open(path).transpose(Image.FLIP_LEFT_RIGHT).save(path.with_stem(f"{path.stem}_mirrored"))
    arguments = ["study", data, "--out", out := data.parent / "my étude {1}", *ARMS, *SIZE]
    with subprocess.Popen([sys.executable, "-m", "riceleaf", *map(str, arguments)]) as first:
        while first.poll() is None and not any(out.glob("*/arms/*/result.json")):
            time.sleep(0.05)
        early = times(out)
        while first.poll() is None and len(list(out.glob("*/arms/*/result.json"))) < 3:
            time.sleep(0.05)
        finished = {path: path.stat().st_mtime_ns for path in early}  # By now Snakemake has touched them.
        first.kill()
    assert not (out / "report.html").exists()
    return out, arguments, finished, riceleaf(*arguments)


def test_a_killed_study_finishes_without_repeating_finished_jobs(study):
    out, arguments, finished, rerun = study
    assert 0 < len(finished) < len(times(out)) == 10
    assert finished.items() <= times(out).items()
    assert "GAN" in rerun.stdout
    first_done = min((path for path in finished if path.name == "result.json"), key=finished.get)
    log = out / f"logs/{first_done.parts[-4]}_arm_{first_done.parent.name}.log"
    assert log.read_text().count(" arm of ") == 1

    whole = times(out), (out / "report.html").stat().st_mtime_ns
    assert " jobs, " not in riceleaf(*arguments).stderr
    assert whole == (times(out), (out / "report.html").stat().st_mtime_ns)


def test_no_held_out_scene_reached_any_trained_thing_in_any_fold(study):
    out, seen = study[0], defaultdict(set)
    for row in read_csv(out / "trained_on.csv"):
        seen[row["part"], row["thing"]].add(row["sha256"])
    roles = read_csv(out / "roles.csv")

    def leaf(row):  # From the names, and not from the grouping under test.
        return row["file"].replace("_mirrored", "")

    assert set(Counter(leaf(row) for row in roles if row["split"] == "test" and leaf(row) == row["file"]).values()) == {
        1
    }
    assert len({leaf(row) for row in roles if row["split"] == "test"}) == 60
    assert any("_mirrored" in row["file"] for row in roles if row["split"] == "train")
    for fold in ("fold_0", "fold_1"):
        own = [row for row in roles if row["part"] == fold]
        held = {leaf(row) for row in own if row["split"] != "train"}
        forbidden = {row["sha256"] for row in own if leaf(row) in held}
        things = {thing: digests for (part, thing), digests in seen.items() if part == fold}
        assert {"gan", "synthetic_real_lesions", "arms/ssd_demo_real_lesions_seed0"} < things.keys()
        for digests in things.values():
            assert digests & {row["sha256"] for row in own}
            assert not digests & forbidden


def test_a_leak_stops_the_report(study, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(study[0], tmp_path / "copy"))
    held = next(row for row in read_csv(audit.ROLES) if (row["part"], row["split"]) == ("fold_1", "test"))
    stored = files.read_json(path := tmp_path / "copy/fold_1/gan/training.json")
    files.write_json(path, stored | {"trained_on": [*stored["trained_on"], held["sha256"]]})
    with pytest.raises(UserError, match="fold_1/gan: saw the scene of"):
        audit.write(Plan.load())


def test_arms_take_equal_steps_and_the_report_has_their_own_scores(study):
    out = study[0]
    headers = [checkpoint.read_header(path) for path in out.glob(f"*/arms/*/{checkpoint.LAST}")]
    assert {tuple(row["step"] for row in header.validations) for header in headers} == {(30, 60)}
    assert all(header.validations[1]["train_loss"] < header.validations[0]["train_loss"] for header in headers)

    def mean(arm):
        results = [json.loads(path.read_text()) for path in out.glob(f"*/arms/ssd_demo_{arm}_seed0/result.json")]
        return sum(result["held_out"]["mean"]["AP50"] for result in results) / 2

    [row] = [row for row in read_csv(out / "tables/clean_gains.csv") if row["arm"] == "real_lesions"]
    assert float(row["gain"]) == pytest.approx(mean("real_lesions") - mean("standard"))
    assert mean("standard") > 0.3
    assert all(path.read_bytes().startswith(b"%PDF") for path in out.glob("figures/[!.]*"))
    assert len(list(out.glob("figures/[!.]*"))) >= 6
    assert len(list(out.glob("tables/*.tex"))) == len(list(out.glob("tables/*.csv"))) == 9
    page = (out / "report.html").read_text()
    assert "none reached a GAN" in page
    assert page.index("What to do") < page.index("The worst class is ") < page.index("<table")


def test_a_dry_run_lists_the_jobs_and_writes_nothing(leaves, tmp_path):
    said = riceleaf("study", leaves, "--out", tmp_path / "out", "--arm", "none", *SIZE, "--dry-run").stdout
    assert "ssd_demo, none" in said
    assert "7 jobs" in said
    assert "This design is too small to find any gain" in said
    assert not any(tmp_path.iterdir())
