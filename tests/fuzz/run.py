"""usage: python tests/fuzz/run.py BUILD/bin/fuzz-NAME [LIBFUZZER_FLAG...]

Runs a fuzz target on its seeds. The corpus grows in BUILD/fuzz/NAME, where findings land too.
"""

import os
import re
import sys
from pathlib import Path

from seeds import SEEDS, TESTS

LAYERS = {"expression": "ops", "job": "job", "npy": "formats", "table": "formats/text"}
LAYERS |= {"codecs": "formats/io", "tiff": "formats/tiff"}
LAYERS |= {"jpeg": "formats/io", "zarr": "formats/zarr", "archive": "formats/zip"}


def dictionary(layer: str) -> str:
    """The single words that a layer's source has in quotes: its keys, functions and modes."""
    sources = (TESTS.parent / "engine" / layer).rglob("*.cpp")
    words = {word for source in sources for word in re.findall(r'"\w+"', source.read_text(), re.A)}
    return "\n".join(sorted(words))


def main(program: Path, flags: list[str]) -> None:
    name = program.name.removeprefix("fuzz-")
    folder = program.parents[1] / "fuzz" / name
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[name]()):
        (folder / f"corpus/seed-{number}").write_bytes(seed)
    (folder / "words").write_text(dictionary(LAYERS[name]))
    os.chdir(folder)
    os.execv(program, [str(program), "-dict=words", "-print_final_stats=1", *flags, "corpus"])


if len(sys.argv) < 2:
    sys.exit(__doc__)
main(Path(sys.argv[1]).resolve(), sys.argv[2:])
