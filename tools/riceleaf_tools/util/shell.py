"""Paths in the commands that we suggest."""

import re
import shlex
import sys
from pathlib import PurePath


def quote(path: PurePath | str) -> str:
    """As the user's shell takes it. cmd.exe knows only double quotes, which a Windows path cannot hold."""
    text = str(path)
    if sys.platform == "win32":
        return text if re.fullmatch(r"[\w.:\\/-]+", text) else f'"{text}"'
    return shlex.quote(text)
