"""The .deb, the archive and the wheel, as `packaging/bootstrap package` makes them."""

import re
import shutil
import sys
import sysconfig

import h5py
import hdf5plugin
import pytest
from harness import BUILD, SOURCE, Lab, shell

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ["dpkg-shlibdeps", "file", "patchelf"])),
    reason="run `packaging/bootstrap install package` first",
)


def pack(generator, folder, pattern):
    shell("cpack", "-G", generator, "-B", folder, cwd=BUILD)
    (package,) = folder.glob(pattern)
    return package


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    (folder / "my tools").mkdir()
    shell("tar", "-xf", pack("TGZ", folder, "flowrun*.tar.gz"), cwd=folder / "my tools")
    (top,) = (folder / "my tools").iterdir()
    return top


def test_the_archive_runs_through_a_link_from_any_path(unpacked, tmp_path):
    (tmp_path / "flowrun").symlink_to(unpacked / "bin/flowrun")
    lab = Lab(tmp_path, tmp_path / "flowrun")
    for example in ("vector-add", "flat-field"):
        lab.cli("new", example, example).succeeded()
        lab.cli(f"{example}/{example}.yaml").succeeded()
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", data=[0, 1, 2], **hdf5plugin.Blosc())
    lab.run({"inputs": {"x": "x.h5"}, "outputs": {"a.h5": {"a": "x"}}}).succeeded()
    with h5py.File(lab.out / "a.h5") as file:
        assert list(file["a"]) == [0, 1, 2]


def test_the_archive_takes_only_runtimes_and_the_opencl_loader_from_the_system(unpacked):
    listing = shell("ldd", unpacked / "bin/flowrun", *unpacked.glob("lib/flowrun/*"))
    found = re.findall(r"^\t(\S+)\.so\S* => (.*)", listing, re.M)
    outside = {name for name, path in found if not path.startswith(str(unpacked))}
    assert outside <= {"libc", "libm", "libmvec", "libresolv", "libgcc_s", "libstdc++", "libOpenCL"}
    assert {"libc", "libstdc++", "libOpenCL"} <= outside


def test_the_archive_has_a_licence_for_each_bundled_library(unpacked):
    licences = unpacked / "share/doc/flowrun/licences"
    index = dict(re.findall(r"^(\S+)\t(\S+)\t", (licences / "INDEX.txt").read_text(), re.M))
    bundled = {library.name for library in unpacked.glob("lib/bundled/**/lib*")}
    assert bundled - set(index) == {"libjbig.so.0"}  # our own stand-in
    assert all((licences / name).stat().st_size > 0 for name in index.values())


def test_the_deb_names_what_it_needs_and_holds_every_part(tmp_path):
    deb = pack("DEB", tmp_path, "flowrun*.deb")
    needs = shell("dpkg-deb", "--field", deb, "Depends")
    assert all(name in needs for name in ("libopencl1", "libyaml-cpp", "libhdf5", "libtiff"))
    assert all(
        name in needs for name in ("libblosc", "liblz4", "liblzf", "libzstd", "libtbb", "libjpeg")
    )
    assert "pocl" not in needs
    wishes = shell("dpkg-deb", "--field", deb, "Recommends")
    assert "pocl-opencl-icd" in wishes and "oclgrind" in wishes
    paths = shell("dpkg-deb", "--contents", deb).split()
    for part in (
        "bin/flowrun",
        "include/flowrun/plugin.h",
        "lib/cmake/flowrun/flowrunConfig.cmake",
        "share/bash-completion/completions/flowrun",
        "share/flowrun/job.schema.json",
        "share/flowrun/jobs/vector-add/add.cl",
        "share/man/man1/flowrun.1.gz",
    ):
        assert f"./usr/{part}" in paths


def check_in_a_fresh_environment(folder, *installing):
    """Installs with pip, and runs an example by the command and an expression by the package."""
    venv = folder / "venv"
    shell(sys.executable, "-m", "venv", "--without-pip", venv)
    # NumPy and pip are lent to it, so that nothing is downloaded.
    (site,) = venv.glob("lib/python*/site-packages")
    (site / "lent.pth").write_text(sysconfig.get_path("purelib"))
    shell(venv / "bin/python", "-m", "pip", "install", "--no-index", "--no-cache-dir", *installing)
    lab = Lab(folder, venv / "bin/flowrun")
    lab.cli("new", "flat-field", "scan").succeeded()
    lab.cli("scan/flat-field.yaml").succeeded()
    script = "import flowrun; print(flowrun.evaluate('cumsum(a)', a=[1, 2, 3]))"
    assert shell(venv / "bin/python", "-c", script, cwd=folder) == "[1 3 6]\n"


def test_the_wheel_has_the_command_and_the_package(unpacked, tmp_path):
    (archive,) = unpacked.parents[1].glob("*.tar.gz")
    shell(sys.executable, SOURCE / "packaging/python/build_wheel.py", archive, tmp_path)
    check_in_a_fresh_environment(tmp_path, *tmp_path.glob("flowrun_engine-*.whl"))


def test_pip_installs_the_checkout_from_a_finished_build(tmp_path):
    check_in_a_fresh_environment(tmp_path, SOURCE, "--config-settings", f"build={BUILD}")
