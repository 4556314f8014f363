"""A model's boxes as VOC XML that is marked as such, and never written over a person's work."""

from pathlib import Path

from riceleaf_tools.formats import voc
from riceleaf_tools.formats.labels import Proposal
from riceleaf_tools.util import files
from riceleaf_tools.util.ownership import Output
from riceleaf_tools.vision.boxes import Boxes


def write(output: Output, xml: Path, photo: Path, size: tuple[int, int], boxes: Boxes, proposal: Proposal) -> bool:
    """Write or renew a proposal. Returns False, and changes nothing, if a person has made or touched `xml`."""
    if output.is_changed(xml) or voc.is_persons(xml):
        return False
    output.adopt(xml)
    if len(boxes):
        files.write(xml, voc.dumps(photo, size, boxes, proposal))
    else:
        output.remove(xml)  # XML without boxes would declare the leaf healthy.
    return True
