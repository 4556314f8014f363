import hashlib

import numpy as np
import pytest
import tensorflow as tf
from helpers import CASES

from riceleaf_tools.data import dataset, records
from riceleaf_tools.formats import tfrecord
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images


@pytest.mark.parametrize("case", ["exif-stored", "size-zero", "many-spots", "healthy-leaf", "non-ascii"])
def test_tensorflow_reads_our_records(tmp_path, case):
    data = dataset.load([CASES / case])
    records.write(path := tmp_path / "a.record", data.labelled, data.classes)
    for photo, raw in zip(data.labelled, tf.data.TFRecordDataset(str(path)), strict=True):
        kinds = {"encoded": tf.string, "key/sha256": tf.string, "width": tf.int64, "height": tf.int64}
        kinds |= {"object/class/label": tf.int64, "object/class/text": tf.string}
        kinds |= {f"object/bbox/{corner}": tf.float32 for corner in ("xmin", "ymin", "xmax", "ymax")}
        parsed = tf.io.parse_single_example(
            raw, {f"image/{key}": tf.io.VarLenFeature(kind) for key, kind in kinds.items()}
        )
        [encoded], [sha], [width], [height], ids, names, *edges = (
            parsed[f"image/{key}"].values.numpy() for key in kinds
        )
        pixels = tf.io.decode_image(encoded).numpy()
        assert pixels.shape == (height, width, 3) == (120, 160, 3)
        assert np.abs(pixels.astype(int) - images.read(photo.path).pixels).mean() < 2
        assert sha.decode() == hashlib.sha256(encoded).hexdigest()
        assert [name.decode() for name in names] == [data.classes[i - 1] for i in ids] == photo.boxes.names.tolist()
        np.testing.assert_allclose(np.stack(edges, 1) * [160, 120, 160, 120], photo.boxes.xyxy, atol=1e-4)


def tensorflow_record(path, xmax=0.5, label=2):
    example = tf.train.Example()
    example.features.feature["image/encoded"].bytes_list.value.append((CASES / "yolo/a.jpg").read_bytes())
    example.features.feature["image/filename"].bytes_list.value.append(b"leaf.jpg")
    example.features.feature["image/object/class/label"].int64_list.value.append(label)
    for corner, value in {"xmin": 0.25, "ymin": 0.0, "xmax": xmax, "ymax": 1.0}.items():
        example.features.feature[f"image/object/bbox/{corner}"].float_list.value.append(value)
    with tf.io.TFRecordWriter(str(path)) as writer:
        writer.write(example.SerializeToString())
    return path


def test_we_read_tensorflows_records(tmp_path):
    [example] = records.read(tensorflow_record(tmp_path / "a.record"), ["a", "b"])
    assert (example.boxes.xyxy.tolist(), example.boxes.names.tolist()) == ([[0.25, 0, 0.5, 1]], ["b"])
    assert example.read_pixels().shape == (120, 160, 3)


@pytest.mark.parametrize("fault", [{"xmax": 0.1}, {"xmax": 80.0}, {"xmax": float("nan")}, {"label": 0}, {"label": 3}])
def test_a_bad_box_is_named_before_training(tmp_path, fault):
    with pytest.raises(UserError, match=r"a\.record: 1 bad example\(s\):\n  leaf.jpg: "):
        records.read(tensorflow_record(tmp_path / "a.record", **fault), ["a", "b"])


def test_any_damage_to_a_record_is_noticed(tmp_path):
    whole = (path := tensorflow_record(tmp_path / "a.record")).read_bytes()
    for at in (1, 9, 500, len(whole) - 1):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(UserError, match=r"a\.record: damaged"):
                list(tfrecord.read(path))
