"""Drives the flowrun program as a user would, in a folder of its own.

FLOWRUN names the program and BACKENDS the backends that the `backend` fixture goes through.
"""

import contextlib
import json
import os
import signal
import subprocess
import textwrap
from pathlib import Path

import numpy as np

SOURCE = Path(__file__).resolve().parents[2]
FLOWRUN = Path(os.environ.get("FLOWRUN", SOURCE / "build/bin/flowrun")).resolve()
BUILD = Path(os.environ.get("FLOWRUN_BUILD", FLOWRUN.parents[1]))
BACKENDS = os.environ.get("BACKENDS", "eigen,opencl-cpu").split(",")
# The tests may themselves run as a Slurm job, whose limits flowrun would take for its own.
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith(("SLURM_", "SBATCH_"))}


class Outcome:
    """What one command printed and left behind. The assertions return self, so they chain."""

    def __init__(self, code, stdout, stderr, out):
        self.code = code
        self.stdout = stdout
        self.stderr = stderr
        self.out = out

    def succeeded(self):
        assert self.code == 0, self.stderr + self.stdout
        return self

    def failed(self, code, *phrases):
        assert self.code == code, self.stderr + self.stdout
        # The folder is named after the test, so it could supply a phrase by accident.
        message = self.stderr.replace(str(self.out.parent), "")
        missing = [phrase for phrase in phrases if phrase not in message]
        assert not missing, f"{missing} not in: {message}"
        return self

    @property
    def reports(self):
        return list(map(json.loads, self.stdout.splitlines()))

    @property
    def report(self):
        return json.loads(self.stdout)

    @property
    def metrics(self):
        return self.succeeded().report["metrics"]

    def stage(self, name):
        return {entry["name"]: entry for entry in self.report["stages"]}[name]

    def validation(self, name):
        return {entry["name"]: entry for entry in self.report["validations"]}[name]

    def array(self, name):
        """The output NAME.npy of a run that must have succeeded."""
        return np.load(self.succeeded().out / f"{name}.npy")


class Lab:
    """A working folder. Jobs go to job.yaml and their results to out/."""

    def __init__(self, folder, program=FLOWRUN):
        self.folder = folder
        self.program = program
        self.out = folder / "out"
        # One cache for all tests, flowrun's and PoCL's, so that each kernel is compiled once.
        self.env = {**ENVIRONMENT, "XDG_CACHE_HOME": str(BUILD / "test-cache")}
        self.env["FLOWRUN_VERIFY"] = "1"

    def write(self, name, content):
        """Writes bytes as they are, a dict as JSON (which is YAML), and text dedented."""
        if isinstance(content, dict):
            content = json.dumps(content, indent=1)
        if isinstance(content, str):
            content = textwrap.dedent(content).removeprefix("\n").encode()
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        return file

    def save(self, **arrays):
        for name, values in arrays.items():
            np.save(self.folder / f"{name}.npy", values)

    def start(self, *arguments, env=None, under=()):
        """Starts flowrun in its own process group. `under` is a wrapping command; a variable
        that `env` sets to None is removed."""
        merged = {**self.env, **(env or {})}
        return subprocess.Popen(
            [str(word) for word in (*under, self.program, *arguments)],
            cwd=self.folder,
            env={name: str(value) for name, value in merged.items() if value is not None},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )

    def wait(self, process, timeout=300):
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
            raise
        return Outcome(process.returncode, stdout, stderr, self.out)

    def cli(self, *arguments, timeout=300, **options):
        return self.wait(self.start(*arguments, **options), timeout)

    def run(self, job, *flags, backend=None, arrays=None, **options):
        """Runs a job given as text or a dict, after saving each of `arrays` as NAME.npy."""
        self.save(**(arrays or {}))
        self.write("job.yaml", job)
        pinned = ("--backend", backend) if backend else ()
        return self.cli("job.yaml", "--json", "--out", self.out.name, *pinned, *flags, **options)

    def compute(self, stages, arrays, *flags, **options):
        """Runs {name: stage} over {name: array}. Read each stage with Outcome.array(name)."""
        job = {
            "inputs": {name: f"{name}.npy" for name in arrays},
            "stages": stages,
            "outputs": {f"{name}.npy": name for name in stages},
        }
        return self.run({k: v for k, v in job.items() if v}, *flags, arrays=arrays, **options)

    def peak_bytes(self, job, *flags, **options):
        """Runs a job that must succeed, and gives the most memory that one process held. Each
        thread takes some, so the job gets two cores whatever the machine has."""
        record = self.folder / "peak.txt"
        cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
        measuring = ("taskset", "-c", cores, "time", "-f", "%M", "-o", record)
        self.run(job, *flags, under=measuring, **options).succeeded()
        return 1024 * int(record.read_text())

    def hide_opencl(self):
        """From now on, the ICD loader finds no platform."""
        vendors = self.folder / "empty-vendors"
        vendors.mkdir(exist_ok=True)
        self.env["OCL_ICD_VENDORS"] = str(vendors)
        self.env.pop("OCL_ICD_FILENAMES", None)


def shell(*command, cwd=None):
    """The standard output of any other command, which must succeed."""
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_matches(actual, expected, rtol=None, atol=0.0, what=""):
    """The same dtype, shape and values; floats to some 100 ulp unless `rtol` says otherwise."""
    expected = np.asarray(expected)
    assert actual.dtype == expected.dtype, f"{what}: {actual.dtype}, not {expected.dtype}"
    assert actual.shape == expected.shape, f"{what}: {actual.shape}, not {expected.shape}"
    if np.issubdtype(expected.dtype, np.inexact):
        rtol = 100 * float(np.finfo(expected.dtype).eps) if rtol is None else rtol
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol, err_msg=what)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=what)
