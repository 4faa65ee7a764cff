"""The released code, from this repository's history, run beside today's.

Usage: released.py EXPORT [FLAG...]. It scores the export with the released starter on both.
"""

import io
import json
import multiprocessing
import os
import subprocess
import sys
import tarfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

COMMIT = "0b7fc6b"
CACHE = user_cache_path("embryostream")
FOLDER = CACHE / f"released-{COMMIT}"


def unpack():
    if not FOLDER.exists():
        command = ["git", "archive", "--prefix=embryostream/", COMMIT]
        packed = subprocess.check_output(command, cwd=Path(__file__).parents[1])
        with tarfile.open(fileobj=io.BytesIO(packed)) as files:
            files.extractall(FOLDER, filter="data")


@cache
def _encoder():
    # The child has already imported today's package, with the script that started it.
    for name in [name for name in sys.modules if name.startswith("embryostream")]:
        del sys.modules[name]
    sys.path.insert(0, str(FOLDER))
    from embryostream.inference import encoder

    assert Path(encoder.__file__).is_relative_to(FOLDER)
    return encoder.open_encoder("cpu", cache_dir=CACHE)


def _embed(jpegs):
    _encoder().embed(jpegs)


class Released:
    """Its `Encoder.embed`, in a process of its own."""

    def __init__(self):
        unpack()
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def __call__(self, jpegs):
        self._process.submit(_embed, jpegs).result()


def main():
    unpack()
    starter = FOLDER / "embryostream/inference"
    bundle = FOLDER / "starter"
    bundle.mkdir(exist_ok=True)
    # As an archive holds it, with its morphology network.
    for file in [*starter.glob("starter/*"), *starter.glob("morphology/shipped/*")]:
        (bundle / file.name).write_bytes(file.read_bytes())
    command = [sys.executable, "-P", "-m", "embryostream", "score", "--format", "jsonl"]
    command += ["--model", bundle, *sys.argv[1:]]
    then, now = (
        [*map(json.loads, subprocess.check_output(command, env=os.environ | path).splitlines())]
        for path in ({"PYTHONPATH": str(FOLDER)}, {})
    )
    pairs = list(zip(then, now, strict=True))
    for name in ("status", "stage", "model"):
        print(
            f"{name}: differs in {sum(a[name] != b[name] for a, b in pairs)} of {len(pairs)} rows"
        )
    moved = [
        abs(a["viability"] - b["viability"]) for a, b in pairs if a["status"] == b["status"] == "ok"
    ]
    print(f"viability: moved by {max(moved):.4f} at most, in {len(moved)} rows")


if __name__ == "__main__":
    main()
