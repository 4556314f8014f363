"""Whether a folder's earlier training may go on. It needs no framework, so it is asked before anything is replaced."""

from contextlib import suppress
from pathlib import Path

from detect_tf import checkpoint
from detect_tf.checkpoint import BEST, LAST, Header
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.ownership import Output


def earlier(folder: Path, data: str, seed: int) -> Header | None:
    """The header to resume from, or None if there is no training here. `data` is a `records.checksum`."""
    anew = f"To train anew, choose another folder, or move {folder} away"
    if not (path := folder / LAST).exists():
        if (folder / BEST).exists():
            raise UserError(f"{folder / BEST}: would be overwritten, as there is no {LAST} to go on from. {anew}")
        return None
    try:
        if (header := checkpoint.read_header(path)).validations:
            checkpoint.read_header(folder / BEST)
    except UserError as error:
        raise UserError(f"{error}. {anew}") from None
    if header.data != data:
        raise UserError(f"{path}: was trained on other photos or labels than the present ones. {anew}")
    if header.seed not in (None, seed):
        raise UserError(f"{path}: was begun with --seed {header.seed}, not {seed}. {anew}")
    return header


def adopt(output: Output) -> None:
    """Let a training replace the checkpoints that it resumes, also in a folder that was copied without its ledger."""
    with suppress(UserError):  # `earlier` says what is wrong with them.
        for path in (output.folder / LAST, output.folder / BEST):
            checkpoint.read_header(path)
            output.adopt(path)
