import pytest
from hypothesis import settings

import detect_tf  # noqa: F401  Sets TensorFlow's environment before any test imports it.
from riceleaf_tools.data import dataset, demo_leaves, records, splits

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def leaves(tmp_path_factory):
    """Sixty drawn leaves in three classes. Tests must not change them."""
    demo_leaves.write(folder := tmp_path_factory.mktemp("leaves"), per_class=20)
    return folder


@pytest.fixture(scope="session")
def leaf_photos(leaves):
    splits.assign(data := dataset.load([leaves]))
    return data.photos


@pytest.fixture(scope="session")
def leaf_records(leaf_photos, tmp_path_factory):
    records.write_splits(folder := tmp_path_factory.mktemp("records"), leaf_photos)
    return folder
