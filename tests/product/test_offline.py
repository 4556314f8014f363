"""`export --to web`: its graph against the Python that it stands for, and the site in a browser with no network."""

import dataclasses
import json
import shutil

import numpy as np
import onnxruntime
import pytest
from browsing import chromium, saved, serving, tab
from click.testing import CliRunner
from helpers import STORED, read_csv, save, texture
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image
from starlette.staticfiles import StaticFiles

from riceleaf import loading
from riceleaf.cli import cli
from riceleaf.web.offline import array_ops, graph, runtime, site, verdicts
from riceleaf.web.offline.tracing import Graph
from riceleaf_tools.data import demo_leaves
from riceleaf_tools.inference import exported
from riceleaf_tools.inference.adapted import Adapted, Head
from riceleaf_tools.inference.diagnoser import Diagnoser
from riceleaf_tools.inference.diagnosis import Diagnosis
from riceleaf_tools.inference.familiarity import Familiarity, embed
from riceleaf_tools.inference.model import Model
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes

OWN = STORED / "export_1/model.onnx"
CLASSES = ["a", "b", "c", "d"]
LEAF = demo_leaves.leaf("blast", np.random.default_rng(0), 320)[0][:240]
NOISE = np.random.default_rng(0).integers(0, 256, (200, 150, 3), np.uint8)
sides = st.integers(1, 60)
fractions = st.integers(0, 255).map(lambda step: (step + 0.5) / 256)  # Exact in 32 bits, and on no threshold.


def runner(proto):
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    names = [output.name for output in session.get_outputs()]
    return lambda **inputs: dict(zip(names, session.run(names, inputs), strict=True))


def assert_same_diagnosis(outputs, diagnosis, tolerance=1e-5):
    words = [outputs[name].item() or None for name in ("answer", "class", "reason", "diagnosis")]
    assert words == [diagnosis.answer, diagnosis.name, diagnosis.reason, None if diagnosis.reason else diagnosis.name]
    likeliest = dict(zip(outputs["likeliest"], outputs["probabilities"], strict=True))
    assert likeliest == pytest.approx(diagnosis.likeliest, abs=tolerance)


@pytest.fixture(scope="module")
def resize():
    xp = Graph()
    resized = array_ops.resize(xp.input("pixels", np.uint8, ["h", "w", 3]), xp.input("size", np.float32, [2]))
    return runner(xp.model({"resized": resized}))


@given(old=st.tuples(sides, sides), new=st.tuples(sides, sides))
def test_the_graph_resizes_as_opencv_does(resize, old, new):
    pixels = np.ascontiguousarray(NOISE[: old[1], : old[0]])
    resized = resize(pixels=pixels, size=np.array(new, np.float32))["resized"]
    assert np.abs(resized.astype(int) - images.resize(pixels, *new)).max() <= 1


@given(st.lists(fractions, min_size=1, max_size=4))
def test_the_graph_judges_probabilities_as_python_does(values):
    classes = CLASSES[: len(values)]
    xp = Graph()
    verdict = verdicts.from_probabilities(xp.input("values", np.float32, [len(values)]), len(values), 0.7)
    outputs = runner(xp.model(verdict.outputs(classes)))(values=np.array(values, np.float32))
    assert_same_diagnosis(outputs, Diagnosis.from_probabilities(classes, np.array(values), 0.7))


@pytest.mark.parametrize(("class_count", "weights"), [(4, [-0.5, 4.0, -4.0]), (4, None), (1, [-2.0, 4.0, -4.0])])
@given(scores=st.lists(fractions.filter(lambda score: score > 0.05), max_size=6, unique=True), seed=st.integers(0, 99))
def test_the_graph_judges_boxes_as_python_does(class_count, weights, scores, seed):
    columns = np.random.default_rng(seed).integers(class_count, size=len(scores))
    xp = Graph()
    boxes = xp.input("columns", np.int64, ["n"]), xp.input("scores", np.float32, ["n"])
    run = runner(xp.model(verdicts.from_boxes(*boxes, class_count, 0.3, weights).outputs(CLASSES[:class_count])))
    found = Boxes.of(np.zeros((len(scores), 4)), np.array(CLASSES)[columns], scores)
    outputs = run(columns=columns, scores=np.array(scores, np.float32))
    assert_same_diagnosis(outputs, Diagnosis.from_boxes(found, 0.3, weights))


def assert_same_results(model, detector_file, photos):
    """Returns the results. Resized pixels may differ by one, so scores and edges differ a little."""
    run = runner(graph.build(model, detector_file))
    results = model(photos, tiled=False)
    for pixels, result in zip(photos, results, strict=True):
        outputs = run(photo=np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)]))
        assert_same_diagnosis(outputs, result.diagnosis, 0.03)
        assert outputs["shown"].sum() == pytest.approx(len(result.boxes), rel=0.05)
        best = result.boxes[:1]
        shown = {name: outputs[name][outputs["shown"]][:1] for name in ("boxes", "box_classes", "box_scores")}
        assert list(shown["box_classes"]) == list(best.names)
        np.testing.assert_allclose(shown["boxes"], best.resized(result.size, (1, 1)).xyxy, atol=0.01)
        np.testing.assert_allclose(shown["box_scores"], best.scores, atol=0.02)
    return results


@pytest.mark.parametrize(("views", "keeps_shape"), [(1, False), (8, True)])
def test_a_users_detector_gives_the_same_results(views, keeps_shape):
    detector = exported.load(OWN)
    detector.rules = dataclasses.replace(detector.rules, views=views, vote_iou=0.55)
    detector.frame = dataclasses.replace(detector.frame, short_side=detector.frame.size[0] * keeps_shape)
    first, *_ = assert_same_results(Model(detector), OWN, [LEAF, LEAF[:, :90], LEAF[:40, :30]])
    assert len(first.boxes)


def test_a_users_detector_knows_an_unfamiliar_photo():
    familiarity = Familiarity(embed(LEAF)[None], 0.9)
    detector = exported.load(OWN)
    detector.header.familiarity = familiarity.as_json()
    model = Model(detector, is_familiar=lambda pixels: familiarity.knows(embed(pixels)))
    results = assert_same_results(model, OWN, [LEAF, NOISE])
    assert [result.answer == "unfamiliar" for result in results] == [False, True]


def test_the_included_model_gives_the_same_results():
    model = loading.load()
    assert assert_same_results(model, exported.SHIPPED, [NOISE])[0].diagnosis.reason == "not_rice"


@pytest.mark.parametrize(("max_not_rice", "reason"), [(0.5, "not_rice"), (1.0, "unlike_training")])
def test_an_adapted_model_gives_the_same_results(tmp_path, max_not_rice, reason):
    """One of rice has the included detector's boxes under its own names, and one of another crop has none."""
    diagnoser = Diagnoser.load()
    reading = diagnoser.read(LEAF, 112)
    inputs = len(reading.features) + len(reading.probabilities)
    weights = np.random.default_rng(0).normal(0, 0.01, (inputs, 3)).astype(np.float32)
    head = Head(["mine", "LeafBlast", "other"], weights, np.array([0, 3, 1], np.float32))
    Adapted(diagnoser, head, Familiarity(reading.embedding[None], 0.9), 112, 0.5, max_not_rice, []).save(tmp_path)
    known, strange = assert_same_results(loading.load(tmp_path), exported.SHIPPED, [LEAF, NOISE])
    assert (known.answer, known.name, strange.diagnosis.reason) == ("diagnosed", "LeafBlast", reason)


def test_a_wrong_or_missing_runtime_is_explained(tmp_path, monkeypatch):
    (tmp_path / "other.tgz").write_bytes(b"other")
    with pytest.raises(UserError, match=f"other.tgz: not {runtime.ARCHIVE}"):
        site.export(OWN, tmp_path / "site", tmp_path / "other.tgz")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match=r"Install Node\.js.*--runtime"):
        site.export(OWN, tmp_path / "site")
    assert not (tmp_path / "site").exists()


def test_only_the_web_takes_the_included_model(tmp_path):
    assert "needs a MODEL" in CliRunner().invoke(cli, ["export", "--to", "onnx", "--out", str(tmp_path)]).output


@pytest.fixture(scope="module")
def included_site(tmp_path_factory):
    if not shutil.which("npm"):
        pytest.skip("needs npm")
    folder = tmp_path_factory.mktemp("host") / "rice"
    assert (
        CliRunner().invoke(cli, ["export", "--to", "web", "--out", str(folder)], catch_exceptions=False).exit_code == 0
    )
    return folder


@pytest.fixture
def export(included_site, monkeypatch):
    """`site.export`, with the runtime that npm has fetched already."""
    parts = {name: (included_site / name).read_bytes() for name in runtime.PARTS}
    monkeypatch.setattr(runtime, "fetch", lambda archive: dict(parts))
    return site.export


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def expect(browser):
    return pytest.importorskip("playwright.sync_api").expect


def test_a_users_own_page_is_not_replaced(export, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(UserError, match=r"index\.html"):
        export(OWN, tmp_path)
    assert [path.read_text() for path in tmp_path.glob("[!.]*")] == ["mine"]


def test_an_adapted_model_exports_with_its_own_classes(export, tmp_path):
    export(STORED / "adapted_1", tmp_path)
    classes = json.loads((tmp_path / site.INDEX).read_text())["model"]["classes"]
    assert classes == loading.load(STORED / "adapted_1").classes


def test_the_site_gives_detects_answers_with_no_network(included_site, browser, expect, tmp_path):
    assert sum(path.stat().st_size for path in included_site.iterdir()) <= 50e6
    photos = [save(tmp_path / "0.jpg", texture(0)), save(tmp_path / "1.png", NOISE), tmp_path / "2.jpg"]
    photos[2].write_text("no photo")
    with tab(browser) as page:
        with serving(StaticFiles(directory=included_site.parent, html=True)) as address:
            page.goto(f"{address}/rice/")
            expect(page.locator("#readiness")).to_contain_text("Ready to work with no network")
            manifest = page.context.new_cdp_session(page).send("Page.getAppManifest")
            assert (manifest["errors"], json.loads(manifest["data"])["display"]) == ([], "standalone")
        page.context.set_offline(True)
        page.goto(f"{address}/rice/index.html?from=home")
        page.set_input_files("#file", photos)
        expect(page.locator("#list li")).to_have_count(3)
        *rows, unread = read_csv(saved(page, "#save-list"))
    wanted = [(result.answer, result.name or "") for result in loading.load()(photos[:2])]
    assert [(row["answer"], row["class"]) for row in rows] == wanted
    assert "could not be read" in unread["problem"]


def test_a_broken_download_is_retried_and_a_broken_update_changes_nothing(export, browser, expect, tmp_path):
    folder = tmp_path / "site"
    export(OWN, folder)
    weights = (folder / "model.onnx").read_bytes()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(LEAF).save(tmp_path / "turned.jpg", exif=exif)
    wanted = loading.load(OWN)(tmp_path / "turned.jpg").as_json()
    update = "import('./installing.js').then((module) => module.update()).then(() => true, () => false)"
    with tab(browser) as page, serving(StaticFiles(directory=folder, html=True)) as address:
        (folder / "model.onnx").write_bytes(weights[:-9])
        page.goto(address)
        expect(page.locator("#status")).to_contain_text("could not be downloaded")
        (folder / "model.onnx").write_bytes(weights)
        page.click("#retry")
        page.set_input_files("#file", tmp_path / "turned.jpg")
        given = json.loads(saved(page, "#save-json").read_text())
        for name in ("width", "height", "answer", "class", "counts"):
            assert given[name] == wanted[name]
        assert given["boxes"][0] == pytest.approx(wanted["boxes"][0], abs=1)

        (tmp_path / "new.onnx").write_bytes(OWN.read_bytes().replace(b"blast", b"newer"))
        export(tmp_path / "new.onnx", folder)
        (folder / "worker.js").rename(tmp_path / "worker.js")
        assert not page.evaluate(update)
        page.reload()
        expect(page.locator("#classes")).to_contain_text("Leaf blast")
        (tmp_path / "worker.js").rename(folder / "worker.js")
        assert page.evaluate(update)
        page.reload()
        expect(page.locator("#classes")).to_contain_text("newer")
        assert len(page.evaluate("caches.keys()")) == 1
