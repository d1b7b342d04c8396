"""`cmake --install`, and a backend that an outsider builds against it."""

import re

import numpy as np
import pytest
from harness import BUILD, SOURCE, Lab, assert_matches, shell
from scipy import ndimage


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved since, to a path with a space."""
    folder = tmp_path_factory.mktemp("installed")
    shell("cmake", "--install", BUILD, "--prefix", folder / "first place")
    return (folder / "first place").rename(folder / "second place")


@pytest.fixture
def installed(tmp_path, prefix):
    return Lab(tmp_path, prefix / "bin/flowrun")


@pytest.fixture(scope="module")
def skeleton(tmp_path_factory, prefix):
    folder = tmp_path_factory.mktemp("outside") / "my-chip"
    shell(prefix / "bin/flowrun", "plugin", "new", f"{folder}/")
    shell("cmake", "-B", "build", cwd=folder)
    shell("cmake", "--build", "build", cwd=folder)
    return folder


def test_the_starter_job_and_a_kernel_example_run(installed):
    installed.cli("new", "first").succeeded()
    installed.cli(*installed.folder.glob("first/*.yaml")).succeeded()
    installed.cli("new", "vector-add", "added").succeeded()
    installed.cli("added/vector-add.yaml").succeeded()


def test_nothing_refers_back_to_the_source(prefix):
    paths = list(prefix.rglob("*"))
    assert [path for path in paths if path.is_symlink()] == []
    programs = [prefix / "bin/flowrun", *prefix.glob("lib/flowrun/*")]
    assert str(SOURCE) not in shell("readelf", "--dynamic", *programs)
    # Only debugging information may name the source.
    exempt = programs if ".debug_info" in shell("readelf", "--sections", programs[0]) else []
    files = [path for path in paths if path.is_file() and path not in exempt]
    assert [path for path in files if bytes(SOURCE) + b"/" in path.read_bytes()] == []


def test_the_manual_page_has_every_flag(installed, prefix):
    page = (prefix / "share/man/man1/flowrun.1").read_text().replace("\\-", "-")
    for command in ([], ["submit"], ["devices"]):
        flags = re.findall(
            r"^ +(?:-\w,)?(--[\w-]+)", installed.cli(*command, "--help").stdout, re.M
        )
        assert flags
        assert [flag for flag in flags if flag not in page] == []


def test_bash_completes_commands_flags_and_jobs(installed, prefix):
    def offers(*words):
        script = """PATH=$0/bin:$PATH; . "$0/share/bash-completion/completions/flowrun"
            COMP_WORDS=(flowrun "$@"); COMP_CWORD=$#
            _flowrun flowrun "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}" """
        return shell("bash", "-c", script, prefix, *words, cwd=installed.folder).split()

    installed.write("dark.yaml", "")
    installed.write("dark.npy", "")
    assert offers("d") == ["dark.yaml", "devices"]
    assert offers("dark.yaml", "--cr") == ["--cross-check"]
    assert offers("devices", "--b") == ["--bandwidth"]


def test_a_home_that_cannot_be_written_still_works(installed):
    # Not even root can make a folder inside a file.
    home = installed.write("home", "")
    env = {"HOME": home, "XDG_CACHE_HOME": None, "TMPDIR": installed.folder}
    job = {"metrics": {"total": "sum(arange(100))"}}
    assert installed.run(job, backend="opencl-cpu", env=env).metrics == {"total": 4950}


def test_the_skeleton_is_short_and_conforms(installed, skeleton):
    assert sum(len(file.read_text().splitlines()) for file in skeleton.glob("*.*")) < 150
    outcome = installed.cli("plugin", "test", skeleton / "build/libflowrun-my-chip.so")
    assert "my-chip conforms" in outcome.succeeded().stdout
    assert re.search(r"^float32( +passed){7}( +(passed|-))*$", outcome.stdout, re.M)


def test_the_skeleton_agrees_with_numpy_on_every_primitive(installed, skeleton):
    """It runs on the SDK's reference, so this also checks the conformance suite's oracle."""
    random = np.random.default_rng(1)
    x = random.normal(size=(9, 14))
    k = random.integers(0, 7, size=40)
    expected = {
        "x // 0.3 + x % -0.7 + arctan2(x, 2)": x // 0.3 + x % -0.7 + np.arctan2(x, 2),
        "(k - 3) // 2 * (k ** 3 % 5)": (k - 3) // 2 * (k**3 % 5),
        "var(x, axis=0)": x.var(axis=0),
        "argmax(x, axis=1)": x.argmax(axis=1),
        "cumsum(x, axis=0)": x.cumsum(axis=0),
        "bincount(k, 7)": np.bincount(k, minlength=7),
        "gaussian_filter(x, 3.0, mode='mirror')": ndimage.gaussian_filter(x, 3.0, mode="mirror"),
        "median_filter(x, 4, mode='constant')": ndimage.median_filter(x, 4, mode="constant"),
        "argsort(k)": np.argsort(k, kind="stable"),
        "x @ transpose(x)": x @ x.T,
    }
    stages = {f"s{number}": expression for number, expression in enumerate(expected)}
    env = {"FLOWRUN_PLUGIN_PATH": skeleton / "build"}
    outcome = installed.compute(stages, {"x": x, "k": k}, backend="my-chip", env=env)
    for name, expression in stages.items():
        assert_matches(outcome.array(name), expected[expression], atol=1e-13, what=expression)
        assert outcome.stage(name)["backend"] == "my-chip"


def test_plugin_new_overwrites_nothing_and_refuses_bad_names(installed):
    mine = installed.write("chip/backend.cpp", "// a week's work")
    installed.cli("plugin", "new", "chip").failed(2, "backend.cpp exists")
    assert mine.read_text() == "// a week's work"
    installed.cli("plugin", "new", "eigen").failed(2, "another folder name")
    installed.cli("plugin", "new", 'a,"b"').failed(2, "letters, digits")
    assert sorted(path.name for path in installed.folder.rglob("*")) == ["backend.cpp", "chip"]
