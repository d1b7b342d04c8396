"""Runs flowrun's expressions and jobs on NumPy arrays.

>>> y = flowrun.evaluate("gaussian_filter(a, 2) - b", a=a, b=b)
>>> run = flowrun.run("job.yaml", inputs={"raw": frames}, params={"sigma": 3}, keep=["clean"])
>>> run["clean"], run.metrics, run.report
"""

import json
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ._memory import Value, given_inputs, kept_values, shared_memory
from ._results import Error, Invalid, JobWarning, Run, Wrong, error_of
from ._worker import ask, close

__all__ = ["Error", "Invalid", "JobWarning", "Run", "Wrong", "close", "evaluate", "run"]


def evaluate(expression: str, /, **names: Any) -> Any:
    """The value of an expression: an array, or for a table a dict of columns.

    Python's numbers, texts and tuples become params, so they take the dtype of the array that they
    meet, and can be sizes and axes. A dict of columns is a table, and anything else an array.
    """
    result = "result"
    while result in names:
        result += "_"
    params = {name: value for name, value in names.items() if _is_param(value)}
    inputs = {name: value for name, value in names.items() if name not in params}
    job = {"params": params, "stages": {result: expression}}
    try:
        return _run(job, inputs, {}, [result], {})[result]
    except Error as error:
        # A line of a job that nobody wrote would only confuse.
        error.args = (error.report["error"]["message"],) if error.report else error.args
        raise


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
    if backend is not None and not isinstance(backend, str):
        backend = ",".join(backend)
    if out is not None and not os.fspath(out):
        raise Invalid("`out` is empty; name a folder, or leave it out to write no files")
    texts = {"out": out, "backend": backend, "device": device, "timeout": timeout, "memory": memory}
    flags: dict[str, Any] = {name: str(text) for name, text in texts.items() if text is not None}
    flags.update(overwrite=bool(overwrite), cross_check=bool(cross_check), sanitize=bool(sanitize))
    wanted = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
    return _run(job, inputs or {}, params or {}, wanted, flags)


def _is_param(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(_is_param(item) or isinstance(item, np.number) for item in value)
    return isinstance(value, (bool, int, float, str)) and not isinstance(value, np.number)


def _as_json(value: Any) -> str:
    def plain(item: Any) -> Any:
        if isinstance(item, (np.ndarray, np.generic)):
            return item.tolist()
        if isinstance(item, range):
            return list(item)
        return dict(item) if isinstance(item, Mapping) else os.fspath(item)

    # YAML reads JSON, but for its pairs of surrogates.
    return json.dumps(value, default=plain, ensure_ascii=False)


def _param_text(value: Any) -> str:
    return os.fspath(value) if isinstance(value, (str, os.PathLike)) else _as_json(value)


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
        request.update(path="job", text=_as_json(job))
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
        warnings.warn(text, JobWarning, stacklevel=3)
    for report in reports:
        if report["error"]:
            raise error_of(report, runs)
    return runs if answer["sweep"] else runs[0]
