"""Makes the wheel of flowrun-engine: the Python package with an installation of the program.

As pip's build backend, it compiles the program, which then uses this machine's libraries.
`--config-settings build=FOLDER` takes a finished build in place of that. As a script,

    build_wheel.py ARCHIVE.tar.gz FOLDER

it makes a wheel of the relocatable archive, which has its libraries with it.
"""

import base64
import hashlib
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]

METADATA = """\
Metadata-Version: 2.1
Name: flowrun-engine
Version: {version}
Summary: Dataflow engine for array jobs on a GPU or the CPU
License: MIT
Requires-Python: >=3.9
Requires-Dist: numpy>=1.22
Description-Content-Type: text/markdown

{readme}"""


def write_wheel(installation: Path, folder: Path) -> str:
    said = subprocess.check_output([installation / "bin/flowrun", "--version"], text=True)
    version = said.split()[-1]
    tag = "py3-none-" + re.sub(r"\W", "_", sysconfig.get_platform())
    info = f"flowrun_engine-{version}.dist-info"
    readme = (SOURCE / "README.md").read_text(encoding="utf-8")
    texts = {
        "METADATA": METADATA.format(version=version, readme=readme),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: flowrun\nRoot-Is-Purelib: false\nTag: {tag}\n",
        "entry_points.txt": "[console_scripts]\nflowrun = flowrun_engine:main\n",
    }
    files = {f"{info}/LICENSE": SOURCE / "LICENSE"}
    for file in (*HERE.glob("flowrun*/*.py"), HERE / "flowrun/py.typed"):
        files[str(file.relative_to(HERE))] = file
    for file in filter(Path.is_file, installation.rglob("*")):
        files[f"flowrun_engine/{file.relative_to(installation)}"] = file

    name = f"flowrun_engine-{version}-{tag}.whl"
    record = []
    with zipfile.ZipFile(folder / name, "w") as wheel:

        def add(path: str, content: bytes, is_program: bool = False) -> None:
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (0o100755 if is_program else 0o100644) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            record.append(f"{path},sha256={digest.decode()},{len(content)}\n")

        for path, file in sorted(files.items()):
            add(path, file.read_bytes(), os.access(file, os.X_OK))
        for path, text in texts.items():
            add(f"{info}/{path}", text.encode())
        add(f"{info}/RECORD", "".join([*record, f"{info}/RECORD,,\n"]).encode())
    return name


def compile_program(build: str) -> None:
    options = ["-G", "Ninja", "-DCMAKE_UNITY_BUILD=ON", "-DFLOWRUN_TESTS=OFF"]
    # A compiler needs up to 2 GB.
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    fitting = max(1, min(len(os.sched_getaffinity(0)), memory // (2 * 10**9)))
    compilers = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(fitting))
    try:
        subprocess.run(["cmake", "-S", str(SOURCE), "-B", build, *options], check=True)
    except (OSError, subprocess.CalledProcessError):
        sys.exit("flowrun needs the packages on the `build` lines of packaging/packages.txt")
    subprocess.run(["cmake", "--build", build, "--parallel", compilers], check=True)


def build_wheel(
    wheel_directory: str,
    config_settings: "dict[str, str] | None" = None,
    metadata_directory: "str | None" = None,
) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        build = (config_settings or {}).get("build")
        if build is None:
            build = f"{scratch}/build"
            compile_program(build)
        prefix = f"{scratch}/installation"
        subprocess.run(["cmake", "--install", build, "--strip", "--prefix", prefix], check=True)
        return write_wheel(Path(prefix), Path(wheel_directory))


def build_sdist(sdist_directory: str, config_settings: "dict[str, str] | None" = None) -> str:
    sys.exit("flowrun has no source distribution; install it from its git repository")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as unpacked:
        subprocess.run(["tar", "-xf", sys.argv[1], "-C", unpacked, "--strip=1"], check=True)
        print(write_wheel(Path(unpacked), Path(sys.argv[2])))
