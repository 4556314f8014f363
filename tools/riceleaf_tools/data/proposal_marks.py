"""A file that says which labels are a model's, beside formats that cannot say so themselves."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from riceleaf_tools.formats.labels import Proposal, seal
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision.boxes import Boxes

FILE = "model_labelled.json"
FORMAT = 1


@dataclass(frozen=True)
class Marks:
    """By `key`, so that a mark outlasts a change of name, and lapses once a person has changed the boxes."""

    proposals: dict[str, Proposal]

    @staticmethod
    def read(paths: Iterable[Path]) -> "Marks":
        proposals: dict[str, Proposal] = {}
        for path in paths:
            document = files.read_json(path)
            try:
                files.check_format(path, document["format"], FORMAT)
                proposals |= {key: Proposal(**fields) for key, fields in document["proposals"].items()}
            except (KeyError, TypeError, AttributeError):
                raise UserError(
                    f"{path}: not as `convert` wrote it, so a model's labels cannot be told apart"
                ) from None
        return Marks(proposals)

    def document(self) -> dict[str, object]:
        return {"format": FORMAT, "proposals": {key: vars(self.proposals[key]) for key in sorted(self.proposals)}}


def key(photo_digest: str, boxes: Boxes) -> str:
    return f"{photo_digest[:16]}-{seal(Boxes.of(boxes.xyxy, boxes.names))}"
