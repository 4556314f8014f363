import io
import json
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import SHARED, STORED, labelled_folder, needs_shared, save, texture
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from riceleaf_tools.data import dataset, demo_leaves, fingerprints, provenance, records, splits
from riceleaf_tools.formats import label_map
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import orient

KNOWN = [fingerprints.of_pixels(texture(seed)) for seed in range(50)]


def of_bytes(content):
    return fingerprints.of_thumbnail(fingerprints.thumbnail(images.decode(content, "", fingerprints.DECODED_SIDE)))


def altered(pixels, orientation, size, quality):
    return of_bytes(images.jpeg(images.resize(np.ascontiguousarray(orient(pixels, orientation)), *size), quality))


@given(st.integers(0, 99), st.integers(0, 7), st.tuples(*[st.integers(80, 700)] * 2), st.integers(30, 95))
def test_a_photo_is_known_when_saved_again_resized_flipped_and_turned(seed, orientation, size, quality):
    copy = altered(texture(seed), orientation, size, quality)
    assert fingerprints.find(KNOWN, [copy]).tolist() == [seed if seed < len(KNOWN) else -1]


@pytest.mark.parametrize("tag", range(1, 9))
def test_the_margin_of_a_jpeg_that_is_decoded_small_does_not_shift_its_thumbnail(tag):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = tag
    Image.fromarray(texture(0, 641, 521)).save(content := io.BytesIO(), "JPEG", quality=95, exif=exif)
    whole = images.thumbnail(images.decode(content.getvalue(), "").pixels).astype(int)
    small = images.decode(content.getvalue(), "", fingerprints.DECODED_SIDE)
    assert (
        np.abs(fingerprints.thumbnail(small) - whole).mean() < np.abs(images.thumbnail(small.pixels) - whole).mean() / 2
    )


def test_seven_thousand_take_a_megabyte():
    assert len(json.dumps(KNOWN * 140)) < 1.06e6


def test_a_list_of_file_digests_alone_still_knows_its_files():
    photos = [SimpleNamespace(digest=files.digest(seed), fingerprint=KNOWN[seed]) for seed in range(3)]
    assert fingerprints.seen([photos[1].digest], photos).tolist() == [False, True, False]
    assert fingerprints.seen([], photos).tolist() == [False] * 3
    assert fingerprints.seen(KNOWN, []).tolist() == []


def test_drawn_leaves_are_told_apart(tmp_path):
    demo_leaves.write(tmp_path, per_class=40, size=64)
    found = [photo.fingerprint for photo in dataset.load([tmp_path]).photos]
    assert len(fingerprints.pairs(found, found)) == len(found)


def test_the_releases_records_get_the_fingerprints_of_their_photos():
    folder = STORED / "detector_1/tfrecords"
    photos = {photo.digest: photo.fingerprint for photo in dataset.load([STORED / "leaves"]).photos}
    examples = records.read(folder / "val.record", label_map.read(folder / records.LABEL_MAP))
    assert [example.fingerprint for example in examples] == [photos[example.digest] for example in examples] != []


def test_images_made_from_a_held_out_photo_are_refused_though_it_was_saved_again(tmp_path):
    real = dataset.load([data := labelled_folder(tmp_path / "data", 20)]).photos
    key = provenance.record(made := tmp_path / "made", fingerprints.identities(real))
    save(made / "blast/made.png", texture(99), [("blast", 1, 1, 9, 9)])
    files.write(made / "blast/made.png", images.png(texture(99), {"class": "blast", "generator": key}))
    for photo in real:
        files.write(photo.path, images.jpeg(images.read(photo.path).pixels[::-1].copy(), 70))
    with pytest.raises(UserError, match=r"trained on 6 photo\(s\) now held out"):
        splits.assign(dataset.load([data, made]))


@needs_shared
def test_look_alike_lab_leaves_match_only_their_own_copies_and_the_next_frame():
    paths = sorted((SHARED / "data/lab").glob("*/*.jpg"))
    known = list(map(fingerprints.of_file, paths))
    ours, theirs = fingerprints.pairs(known, known).T
    assert np.abs(ours - theirs).max() <= 1
    assert (ours < theirs).sum() <= 3  # Each is one leaf, shot twice without moving.
    copies = [altered(images.read(path).pixels, n % 8, (128, 128), 75) for n, path in enumerate(paths[::20])]
    assert fingerprints.find(known, copies).tolist() == list(range(0, len(paths), 20))
