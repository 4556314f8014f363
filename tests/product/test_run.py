"""The whole pipeline, across both environments."""

import json
import re
import subprocess
import sys
import time

import pytest
from helpers import as_boxes, edited, read_csv, riceleaf, texture

from detect_tf import checkpoint
from riceleaf.pipeline import environments
from riceleaf.pipeline.plan import Plan
from riceleaf_tools.data import fingerprints, records
from riceleaf_tools.formats import voc
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images


@pytest.fixture(autouse=True)
def needs_the_gan_environment():
    try:
        environments.gan_python(None)
    except UserError as error:
        pytest.skip(str(error))


def test_a_killed_run_goes_on_and_reruns_only_what_is_stale(leaves, tmp_path):
    out = tmp_path / "my résults {1}"
    (config := tmp_path / "quick.config").write_text(
        edited("ssd_demo", num_steps=120, total_steps=120, warmup_steps=10)
    )
    arguments = ["run", leaves, "--out", out, "--preset", "demo", "--config", config, "--kimg", 0.4, "--count", 12]
    with subprocess.Popen([sys.executable, "-m", "riceleaf", *map(str, arguments)]) as first:
        while first.poll() is None and not (out / "arms/quick_standard" / checkpoint.LAST).exists():
            time.sleep(0.05)
        first.kill()  # Only the command itself: its stages must notice.
    assert "Resuming arms/quick_standard at step" in riceleaf(*arguments).stderr
    page = (out / "report.html").read_text()
    assert "weight-free features" in page
    assert page.count(' src="') == page.count(' src="data:') > 10

    made = {path: path.stat().st_mtime_ns for path in out.rglob("*") if path.suffix in (".pt", ".safetensors", ".html")}
    riceleaf(*arguments)
    assert made == {path: path.stat().st_mtime_ns for path in made}

    assert page.index("What to do") < page.index("The worst class is ") < page.index("<table")

    # A person labels a generated image: only the GAN arm is trained again, and on that image.
    [provenance] = out.glob("synthetic/.provenance/*")
    mark = {"class": "blast", "generator": provenance.stem}
    files.write(path := out / "synthetic/blast/kept.png", images.png(texture(0, 32, 32), mark))
    files.write(path.with_suffix(".xml"), correction := voc.dumps(path, (32, 32), as_boxes([("Blast", 4, 4, 20, 16)])))
    (out / "report.html").write_text(f"{page} My remarks.")
    assert "report.html: has changed since it was written" in riceleaf(*arguments, fails=True).stderr
    assert (out / "report.html").rename(out / "mine.html").read_text().endswith("My remarks.")
    riceleaf(*arguments)
    assert path.with_suffix(".xml").read_bytes() == correction
    for untouched in (out / "gan/checkpoint.pt", out / "arms/quick_standard" / checkpoint.LAST):
        assert untouched.stat().st_mtime_ns == made[untouched]
    synthetic = records.read(out / "tfrecords/synthetic.record", ["blast", "blight", "brown_spot"])
    assert all(example.synthetic for example in synthetic)
    assert "blast/kept.png" in [example.name for example in synthetic]
    assert "Blast" not in json.loads((out / "labels/synthetic.json").read_text())["usable"]

    results = json.loads((out / "results.json").read_text())
    assert [arm["steps"] for arm in results["arms"].values()] == [120, 120]
    assert results["arms"][results["kept"]]["val_mAP50"] == max(arm["val_mAP50"] for arm in results["arms"].values())
    assert (out / checkpoint.BEST).read_bytes() == (out / "arms" / results["kept"] / checkpoint.BEST).read_bytes()
    train = {row["sha256"] for row in read_csv(out / "split.csv") if row["split"] == "train"}
    assert set(fingerprints.digests(json.loads(provenance.read_text()))) == train
    seen = checkpoint.read_header(out / "arms/quick_gan" / checkpoint.LAST).trained_on
    assert set(fingerprints.digests(seen)) == train | {example.digest for example in synthetic}


@pytest.mark.slow
def test_a_run_on_lesions_trains_its_gan_arm_on_blended_training_photos(leaves, tmp_path):
    (config := tmp_path / "quick.config").write_text(edited("ssd_demo"))
    options = ["--preset", "demo", "--gan", "lesions", "--size", 16, "--kimg", 1.5, "--config", config, "--count", 5]
    riceleaf("run", leaves, "--out", out := tmp_path / "out", "--steps", 8, *options)
    page = (out / "report.html").read_text()
    assert "Real lesions above blended ones" in page
    assert "Train for longer" in page
    results = json.loads((out / "results.json").read_text())
    diagnoses = results["arms"][results["kept"]]["test"]["diagnoses"]
    wrong = re.findall(r"<strong>(\w+)/drawn_\d+\.png</strong><br>Truth: (\w+)\. Answer: (\w+)", page)
    assert len(wrong) == diagnoses["photos"] - diagnoses["right"] > 0
    assert all(folder == truth != answer for folder, truth, answer in wrong)
    synthetic = records.read(out / "tfrecords/synthetic.record", ["blast", "blight", "brown_spot"])
    synthetic = [example for example in synthetic if example.synthetic]
    assert [example.size for example in synthetic] == [(128, 128)] * 5
    assert {e.digest for e in synthetic} < set(
        checkpoint.read_header(out / "arms/quick_gan" / checkpoint.LAST).trained_on
    )
    [provenance] = out.glob("synthetic/.provenance/*")
    assert set(fingerprints.digests(json.loads(provenance.read_text()))) <= {
        row["sha256"] for row in read_csv(out / "split.csv") if row["split"] == "train"
    }

    known = {path: path.read_bytes() for path in out.glob("synthetic/*/*.xml")}
    assert "5 with blended lesions" in riceleaf("label", out / "synthetic", "--model", out).stdout
    assert known == {path: path.read_bytes() for path in known}


def test_gan_commands_move_to_the_gan_environment(leaves, tmp_path):
    result = riceleaf("gan", "train", leaves, "--out", tmp_path, "--preset", "demo", "--size", 8, "--kimg", 0.02)
    assert "The GAN learns from these distinct photos: 14 blast, 14 blight, 14 brown_spot" in result.stderr


@pytest.mark.parametrize("minutes", [3, 45, 600])
@pytest.mark.parametrize("detectors", [["a"], ["a", "b"]])
def test_the_stages_minutes_add_up_to_less_than_the_whole(minutes, detectors):
    plan = Plan([], {}, dict.fromkeys(detectors), {}, {}, {}, {}, minutes=minutes, reading_seconds=5)
    standard = plan.arm_minutes() * len(detectors)
    assert 0.9 * minutes - 2 < 2 * standard + plan.gan_minutes(60 * standard) < minutes - 1
