"""These helpers damage each kind of file that a study stores, to test that damage is detected."""

import contextlib
import json
import os
from random import Random

KINDS = {
    "results/runs": ("run.json", "history.csv", "model.safetensors"),
    "results/selected": ("selection.json", "predictions.csv"),
    "results/probes": ("probes.json", "answers/*.csv"),
    "results/search": ("decision.json",),
    "cache/pack": ("*.arrow", "index.json", "entry.json"),
    "cache/stylize": ("*.arrow",),
    "cache/probe_images": ("*.arrow", "items.json"),
    "cache/style_bank": ("paintings.json",),
    "cache/fetch_weights": ("weights.*",),
}


def cut(data, random):
    """Return truncated file contents. A table loses complete rows, so it stays well formed."""
    lines = data.splitlines(keepends=True)
    return b"".join(lines[: random.randrange(1, len(lines))]) if len(lines) > 1 else data[:-9]


def zeroed(data, random):
    length = len(data) // 4
    start = random.randrange(length, 2 * length)
    return data[:start] + bytes(length) + data[start + length :]


@contextlib.contextmanager
def damaged(path, damage, random):
    original = path.read_bytes()
    if damage:
        path.write_bytes(damage(original, random))
    else:
        path.unlink()
    try:
        yield original
    finally:
        path.write_bytes(original)


def every_damage(study, kinds=KINDS):
    """Truncate, zero and delete each kind of stored file in turn, restoring it after each.

    While a file is damaged, yield its path and its original contents.
    """
    random = Random(0)
    for folder, patterns in kinds.items():
        for pattern in patterns:
            for damage in (cut, zeroed, None):
                found = sorted(study.folder.glob(f"{folder}/**/{pattern}"))
                path = random.choice([path for path in found if "dann" not in path.parts])
                with damaged(path, damage, random) as original:
                    yield os.path.relpath(path, study.folder), original


def named_by_verify(study, cli):
    result = cli("verify", "--json", cwd=study.folder)
    paths = [finding["path"] for finding in json.loads(result.stdout)]
    assert result.exit_code == bool(paths)
    return paths
