"""The recipe of the included diagnoser, on made-up tokens whose lesions are known."""

import numpy as np
import safetensors.torch
import torch
from helpers import save, texture

from gan_torch.networks.dinov2 import WIDTH, Dinov2
from recipes.diagnoser import bank, calibration, export, head, synthesis, training
from recipes.diagnoser.catalogue import Entry
from recipes.diagnoser.settings import BACKBONE, CLASSES, MAIN_CLASSES, NOT_RICE, SIZE, Composition, Training
from recipes.diagnoser.tokens import Example
from riceleaf_tools.inference.diagnoser import Diagnoser
from riceleaf_tools.util import hub


def corpus():
    """Three sources, each with a setting of its own. A lesion is four patches that point its class's way."""
    torch.manual_seed(0)
    signs, entries, photos = 2 * torch.randn(len(MAIN_CLASSES), WIDTH), [], {}
    for source in ("field", "lab", "web"):
        setting = torch.randn(WIDTH)
        for label, name in 4 * list(enumerate([*MAIN_CLASSES, NOT_RICE])):
            tokens, lesions, place = torch.randn(65, WIDTH) + setting, torch.zeros(8, 8), len(entries)
            if 0 < label < len(MAIN_CLASSES):
                lesions[0, :4] = 1
                tokens[1:5] += signs[label]
            entries.append(Entry(f"{place}.png", source, name, "train", [], place, place))
            photos[place] = Example(tokens.bfloat16(), lesions, place)
    return training.Corpus(entries, photos, list(photos.values()))


def test_a_head_learns_lesions_that_hold_in_an_unseen_setting():
    whole = corpus()
    unseen = [place for place, entry in enumerate(whole.entries) if entry.source == "web" and entry.label >= 0]
    trained = training.train(whole.without(unseen), Training(steps=60, composed=8))
    guesses = trained(torch.stack([whole.photos[place].tokens for place in unseen]).float()).logits.argmax(1)
    assert np.mean(guesses.numpy() == [whole.entries[place].label for place in unseen]) > 0.9


def test_a_held_out_photo_is_not_trained_on_as_a_ground_or_a_re_shoot():
    splits_and_scenes = [("train", 0), ("train", 0), ("train", 1), ("val", 2), ("train", 2), ("train", 3)]
    entries = [Entry("", "web", "blast", split, [], 0, scene) for split, scene in splits_and_scenes]
    composed = [Example(None, None, subject, ground) for subject in range(6) for ground in range(-1, 6)]
    kept = training.Corpus(entries, {}, composed).without([0]).composed
    assert {example.subject for example in kept} == {2, 5}
    assert {example.ground for example in kept} == {-1, 2, 5}


def test_lesion_labels_follow_their_pixels_into_composed_pictures(tmp_path):
    leaf = np.full((120, 160, 3), (40, 160, 40), np.uint8)
    save(tmp_path / "healthy.png", leaf)
    leaf[30:54, 100:132] = 200, 40, 40
    save(tmp_path / "ill.png", leaf)
    entries = [
        Entry("ill.png", "web", "blast", "train", [[0.625, 0.25, 0.825, 0.45]], 0, 0),
        Entry("healthy.png", "web", "healthy", "train", [], 1, 1),
    ]
    torch.manual_seed(0)
    kind = Composition(1, zoom=(0.7, 2), cut_out=0.3, blended=0.3, colour=0.3, class_only=1, size=112)
    batch = synthesis.compose(bank.Bank(tmp_path, entries), torch.zeros(24).long(), torch.ones(24).long(), kind)
    redness = torch.nn.functional.avg_pool2d(batch.pixels[:, :1] - batch.pixels[:, 1:2], 14)
    assert (batch.lesions.amax((1, 2, 3)) > 0.3).all()
    assert redness[batch.lesions > 0.8].min() > 0.3
    assert redness[batch.lesions == 0].mean() < -0.3


def test_confidence_is_how_often_such_a_guess_is_right():
    torch.manual_seed(0)
    logits, whole = 3 * torch.randn(4000, len(CLASSES)), torch.zeros(4000, len(MAIN_CLASSES))
    logits[:, len(MAIN_CLASSES) :] = -20
    labels = torch.multinomial((0.6 * calibration.joined(logits, whole)[:, : len(MAIN_CLASSES)]).softmax(1), 1)[:, 0]
    entries = [Entry("", "web", CLASSES[label], "train", [], 0, 0) for label in labels]
    fitted = calibration.fit(entries, logits, whole)
    confidence, guesses = fitted.probabilities(logits, whole).max(1)
    assert (guesses == calibration.joined(logits, whole).argmax(1)).all()
    for some in (confidence < 0.5, confidence > 0.7):
        assert abs(confidence[some].mean() - (guesses == labels)[some].float().mean()) < 0.04
    rare = fitted.probabilities(50 * torch.eye(len(CLASSES))[-1:], whole[:1])[0]
    assert rare.argmax() == len(CLASSES) - 1
    assert rare.max() < calibration.MIN_CONFIDENCE


def test_the_export_equals_the_network_and_embeds_as_the_included_one(tmp_path):
    torch.manual_seed(0)
    backbone = Dinov2(safetensors.torch.load_file(hub.weights(BACKBONE, "")), SIZE)
    network = export.Network(backbone, head.Head(), calibration.Calibration([0.6, 0.5], -1.2))
    export.write(tmp_path / "made.onnx", network, [])
    photo = texture(0, 322, 238)
    with torch.no_grad():
        probabilities, _, embedding, _ = network(torch.from_numpy(photo)[None])
    reading = Diagnoser(tmp_path / "made.onnx").read(photo)
    np.testing.assert_allclose(reading.probabilities, probabilities[0], atol=0.02)
    assert reading.embedding @ embedding[0].numpy() > 0.99
    assert reading.embedding @ Diagnoser.load().read(photo).embedding > 0.9999
