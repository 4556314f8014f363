"""Class folders beside boxed ones.

The reader takes a folder for a class only if DATA has no boxes, or a box has that class. Someone who sorted their
photos and then boxed a few still means the other folders as classes, and `adapt` and `label` take them so.
"""

from collections import defaultdict
from collections.abc import Sequence

from riceleaf_tools.data import diseases, layout
from riceleaf_tools.data.dataset import Photo


def outermost(photos: Sequence[Photo]) -> dict[Photo, str]:
    """The first folder on the way down to each photo that could name a class."""
    candidates = layout.without_wrappers([layout.class_candidates(photo.name.split("/")[:-1]) for photo in photos])
    return {photo: names[0] for photo, names in zip(photos, candidates, strict=True) if names}


def of_photos(photos: Sequence[Photo]) -> dict[Photo, str]:
    """The class of each photo's folder, where that is one.

    Rice_Blast/ has the class of the blast boxes in it. Beside such a folder, one without boxes is a class of its own.
    """
    members = defaultdict(list)
    for photo, folder in outermost(photos).items():
        members[folder].append(photo)
    boxed = {
        folder: {name for photo in inside if photo.by_person and photo.boxes for name in photo.boxes.names}
        for folder, inside in members.items()
    }
    names = diseases.matching(members, set().union(*boxed.values()))
    for folder in members.keys() - names.keys():
        is_sibling = not boxed[folder] and any(boxed[other] for other in names)
        if is_sibling or diseases.is_healthy(folder):
            names[folder] = folder
    found = {photo: name for folder, name in names.items() for photo in members[folder]}
    return found | {photo: photo.folder_class for photo in photos if photo.folder_class}
