"""A user who keeps files in a command's output folder and edits what it wrote, and then repeats the command."""

import random
import subprocess

from commands import call, prepare
from helpers import command_line, contents, texture

from riceleaf_tools.util import files, folders
from riceleaf_tools.vision import images

# What the second call adds, so that it has other things to write and older ones to delete.
AGAIN = {
    "filter": ["--threshold", 1e9],
    "blend": ["--count", 5],
    "detect": ["--min-score", 0.9],
    "label": ["--min-score", 0.99],
    "gan generate": ["--count", 6, "--seed", 1],
}
MOST_EDITED = 6


def run_in_a_process(arguments):
    result = subprocess.run(command_line(*arguments), capture_output=True, text=True, check=False, timeout=500)
    assert "Traceback" not in result.stderr, result.stderr
    return result.stderr if result.returncode else None


def _outputs(out):
    return [out / path for path in contents(out)]


def _drop(out, rng):
    """Files under names of the user's own, and under names like ours."""
    outputs = _outputs(out)
    dropped = {}
    for number, model in enumerate(rng.choices(outputs, k=6)):
        photo = images.png(texture(rng.randrange(1 << 20), 48, 48))
        dropped[model.with_name(f"{number:05}_0123456789.png")] = photo
        dropped[model.with_name(f"notes {number}.md")] = b"my notes"
        if not images.is_photo(model) and model.suffix != ".xml":
            dropped[model.with_stem(f"{model.stem}_mine")] = model.read_bytes()
    return dropped


def _edit(out, rng, untouchable):
    """Some files of every kind, changed at their ends, where most formats stay readable."""
    by_suffix = {}
    for path in (path for path in _outputs(out) if path not in untouchable):
        by_suffix.setdefault(path.suffix, []).append(path)
    kinds = rng.sample(sorted(by_suffix), min(len(by_suffix), MOST_EDITED))
    chosen = [path for kind in kinds for path in rng.sample(by_suffix[kind], min(len(by_suffix[kind]), 2))]
    return {path: path.read_bytes() + (b"<!-- checked -->\n" if path.suffix == ".xml" else b"\n \n") for path in chosen}


def _write(some):
    for path, content in some.items():
        files.write(path, content)


def _lost(some, out):
    """The files that are neither as they were, nor whole in an `earlier` folder."""
    set_aside = {(path.name, digest) for path, digest in contents(out).items() if folders.EARLIER in path.parts}
    changed = [path for path, content in some.items() if not files.holds(path, content)]
    return [path for path in changed if (path.name, files.digest(some[path])) not in set_aside]


def check_a_repeat_loses_nothing(name, data, out, seed=0, run=run_in_a_process, tries=2):
    """`out` holds the command's finished work. `run` takes a command line, and returns its error message or None.

    While the command refuses, the edits that it names are undone, and before the last of the `tries` all are.
    """
    rng = random.Random(f"{name} {seed}")
    prepared = [path for path in _outputs(out) if name == "label" and images.is_photo(path)]
    dropped = _drop(out, rng)
    edited = _edit(out, rng, prepared)
    originals = {path: path.read_bytes() for path in edited}
    assert edited
    _write(dropped | edited)

    for tries_left in reversed(range(tries)):
        refusal = run([*call(name, data, out), *AGAIN.get(name, [])])
        assert all(files.holds(path, content) for path, content in dropped.items())
        assert not _lost(edited, out)
        if refusal is None or name == "convert":  # That writes only in new folders.
            return
        named = [path for path in edited if path.name in refusal]
        assert named, refusal
        for path in list(edited) if tries_left == 1 else named:
            files.write(path, originals[path])
            del edited[path]
    raise AssertionError(f"the user's own files stop the command: {refusal}")


def check_files_in_its_way_stay(name, data, out, seed, run):
    """The user has files of their own under the very names that the command writes."""
    prepare(name, data, first := out.with_name("first"))
    prepared = contents(first) if first.exists() else {}
    assert run(call(name, data, first)) is None
    names = sorted(contents(first).keys() - prepared.keys())
    prepare(name, data, out)
    for place in random.Random(f"{name} {seed}").sample(names, min(len(names), 3)):
        files.write(out / place, f"my own {place}")
        run(call(name, data, out))
        assert (out / place).read_text() == f"my own {place}"
        (out / place).unlink()
