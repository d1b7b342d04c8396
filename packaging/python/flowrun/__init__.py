"""Runs flowrun's expressions and jobs on NumPy arrays.

>>> y = flowrun.evaluate("gaussian_filter(a, 2) - b", a=a, b=b)
>>> run = flowrun.run("job.yaml", inputs={"raw": frames}, params={"sigma": 3}, keep=["clean"])
>>> run["clean"], run.metrics, run.report
"""

import cmath
import collections
import functools
import json
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ._memory import Results, Value, given_inputs, kept_values, shared_memory
from ._results import NAMELESS, Error, Invalid, JobWarning, Run, Wrong, error_of, for_python
from ._worker import ask, close

__all__ = ["Error", "Invalid", "JobWarning", "Run", "Wrong", "close", "evaluate", "run"]

_OPTIONS = ("backend", "device", "timeout", "memory", "overflow")


def evaluate(expression: str, /, **names: Any) -> Any:
    """The value of an expression: an array, a dict of columns for a table, or a named tuple for a
    function with several results.

    Python's numbers, texts and tuples become params, so they take the dtype of the array that they
    meet, and can be sizes and axes. A dict of columns is a table, and anything else an array.
    `backend`, `device`, `timeout`, `memory` and `overflow` are a stage's keys or `run`'s arguments,
    unless the expression has that name.
    """
    used = set(re.findall(r"\w+", str(expression)))
    options = {name: names.pop(name) for name in _OPTIONS if name in names and name not in used}
    result = "result"
    while result in names or result in used:
        result += "_"
    stage = {"expr": expression, "overflow": options.pop("overflow", "error")}
    job: dict[str, dict[str, Any]] = {"params": {}, "stages": {result: stage}}
    inputs = {}
    for name, value in names.items():
        if name not in used:
            job["params"][name] = 0  # not worth a copy, but a misspelling may have meant it
        elif type(value) is complex and cmath.isfinite(value):
            job["stages"][name] = f"{value.real!r} + {value.imag!r}j"  # no param is complex
        elif _is_param(value):
            job["params"][name] = value
        else:
            inputs[name] = value
    try:
        value = _run(job, inputs, {}, [result], _flags(**options))[result]
    except Error as error:
        # The name of a stage that nobody wrote would only confuse.
        error.args = (str(error).removeprefix(f"stage '{result}': "),)
        raise
    if isinstance(value, Results):
        return _named_tuple(tuple(value), value.values())
    return value


def run(
    job: "str | os.PathLike[str] | Mapping[str, Any]",
    *,
    inputs: "Mapping[str, Any] | None" = None,
    params: "Mapping[str, Any] | None" = None,
    keep: Iterable[str] = (),
    out: "str | os.PathLike[str] | None" = None,
    backend: "str | Iterable[str] | None" = None,
    device: "str | int | None" = None,
    timeout: "float | None" = None,
    memory: "str | int | None" = None,
    overwrite: bool = False,
    cross_check: bool = False,
    sanitize: bool = False,
) -> Any:
    """Runs a job file, or a job given as a dict. Returns a Run, or for a sweep a list of them.

    `inputs` replace the job's own or add to them; each is an array, a dict of columns, or the path
    of a file or glob. `params` are set as by --set. `keep` lists the stages or expressions whose
    values the Run is to have. Files are written only where `out` names a folder. The other
    arguments are the command's flags. Raises Wrong, Invalid or Error where the job fails.
    """
    if out is not None and not os.fspath(out):
        raise Invalid("`out` is empty; name a folder, or leave it out to write no files")
    flags = _flags(backend, device=device, timeout=timeout, memory=memory)
    flags.update(overwrite=bool(overwrite), cross_check=bool(cross_check), sanitize=bool(sanitize))
    if out is not None:
        flags["out"] = os.fspath(out)
    wanted = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
    given = dict(inputs or {})
    if isinstance(job, Mapping) and isinstance(job.get("inputs"), Mapping):
        arrays = {name: value for name, value in job["inputs"].items() if hasattr(value, "shape")}
        others = {name: value for name, value in job["inputs"].items() if name not in arrays}
        job, given = {**job, "inputs": others}, arrays | given
    return _run(job, given, params or {}, wanted, flags)


def _flags(backend: "str | Iterable[str] | None" = None, **others: Any) -> "dict[str, Any]":
    """As they would be typed."""
    others["backend"] = (
        backend if backend is None or isinstance(backend, str) else ",".join(backend)
    )
    return {name: str(value) for name, value in others.items() if value is not None}


@functools.cache
def _tuple_type(fields: "tuple[str, ...]") -> Any:
    def for_pickle(results: Any) -> Any:
        return _named_tuple, (fields, tuple(results))

    base = collections.namedtuple("Results", fields, rename=True)  # type: ignore[misc]
    return type("Results", (base,), {"__slots__": (), "__reduce__": for_pickle})


def _named_tuple(fields: "tuple[str, ...]", values: "Iterable[Any]") -> Any:
    return _tuple_type(fields)(*values)


def _is_dtype(value: Any) -> bool:
    is_type = isinstance(value, type) and issubclass(value, (np.generic, int, float, complex))
    return is_type or isinstance(value, np.dtype)


def _is_param(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(_is_param(item) or isinstance(item, np.number) for item in value)
    is_plain = isinstance(value, (bool, int, float, str)) and not isinstance(value, np.number)
    return is_plain or _is_dtype(value)


def _plain(value: Any) -> Any:
    """What stands for the value in a job file."""
    if _is_dtype(value):
        return np.dtype(value).name
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, (range, Mapping)):
        return list(value) if isinstance(value, range) else dict(value)
    raise Invalid(f"a job holds real numbers, texts, lists and dicts, and not {value!r}")


def _as_json(value: Any) -> str:
    # YAML reads JSON, but for its pairs of surrogates.
    return json.dumps(value, default=_plain, ensure_ascii=False)


def _param_text(value: Any) -> str:
    if isinstance(value, os.PathLike) or _is_dtype(value):
        return _plain(value)
    return value if isinstance(value, str) else _as_json(value)


def _run(
    job: Any,
    inputs: Mapping[str, Any],
    params: Mapping[str, Any],
    keep: "list[str]",
    flags: "dict[str, Any]",
) -> Any:
    request = {**flags, "directory": os.getcwd(), "keep": keep}
    request["params"] = {name: _param_text(value) for name, value in params.items()}
    if isinstance(job, Mapping):
        request.update(path=NAMELESS, text=_as_json(job))
    else:
        request["path"] = os.fspath(job)
    with shared_memory() as given, shared_memory() as kept:
        if inputs:
            request["given"] = given_inputs(inputs, given)
        request["keep_in"] = kept.path
        answer = ask(request)
        values: list[dict[str, Value]] = [kept_values(r["kept"], kept) for r in answer["runs"]]
    runs = [Run(entry["report"], own) for entry, own in zip(answer["runs"], values)]

    reports = [each.report for each in runs] + answer["faults"]
    said = [text for report in reports for text in report["warnings"]] + answer["warnings"]
    for text in dict.fromkeys(said):
        warnings.warn(for_python(text), JobWarning, stacklevel=3)
    for report in reports:
        if report["error"]:
            raise error_of(report, runs)
    return runs if answer["sweep"] else runs[0]
