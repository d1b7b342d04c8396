"""What a job gives back: a Run, or an exception."""

import re
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

NAMELESS = "job"  # the path of a job that is a dict
FLAG = re.compile(r"(?<![\w/-])--(out|backend|device|timeout|memory|set)\b(?!-)")
SWITCH = re.compile(r"(?<![\w/-])--(overwrite|cross-check|sanitize)\b")


class Run:
    """One run of a job, or one point of a sweep. `run[name]` is a value that `keep` listed."""

    def __init__(self, report: "dict[str, Any]", values: "dict[str, Any]") -> None:
        self.report = report
        self._values = values

    @property
    def metrics(self) -> "dict[str, Any]":
        # JSON has NaN and the infinities only as text.
        listed = self.report["metrics"].items()
        return {name: float(value) if isinstance(value, str) else value for name, value in listed}

    @property
    def params(self) -> "dict[str, Any]":
        return self.report["params"]

    def keys(self) -> "list[str]":
        return list(self._values)

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            raise KeyError(f"{name!r} was not kept; list it in keep=[...], which had {self.keys()}")
        return self._values[name]

    def _title(self) -> str:
        point = f" [{self.report['point']}]" if self.report["point"] else ""
        return f"{self.report['job']}{point}: {self.report['status']}"

    def __repr__(self) -> str:
        return f"<flowrun.Run {self._title()}, metrics {self.metrics}, kept {self.keys()}>"

    def _repr_html_(self) -> str:
        """The table of stages, which notebooks show."""

        def row(tag: str, cells: "Sequence[Any]") -> str:
            return (
                "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"
            )

        rows = [row("th", ("stage", "result", "backend", "device", "run (ms)", "remarks"))]
        for stage in self.report["stages"]:
            results = " ".join(f"{each['dtype']}{each['shape']}" for each in stage["results"])
            fallbacks = [each for each in stage["skipped"] if not each["by_choice"]]
            remarks = [f"not on {each['backend']}: {each['reason']}" for each in fallbacks]
            if stage["fused_into"]:
                remarks.append(f"fused into {stage['fused_into']}")
            place = (stage["backend"] or "", ", ".join(stage["devices"]))
            time = f"{stage['time_ms']['run']:.3g}"
            rows.append(row("td", (stage["name"], results, *place, time, "; ".join(remarks))))
        lines = [f"{name} = {value}" for name, value in self.metrics.items()]
        for check in self.report["validations"]:
            lines.append(f"check {check['name']}: {'passed' if check['passed'] else 'FAILED'}")
        lines += [f"warning: {for_python(text)}" for text in self.report["warnings"]]
        if self.report["error"]:
            lines.append(f"error: {error_of(self.report, [])}")
        below = "<br>".join(map(escape, lines))
        return f"<b>{escape(self._title())}</b><table>{''.join(rows)}</table>{below}"


class Error(Exception):
    """The job could not run; also the base of Wrong and Invalid.

    `report` is the failed run's, or None where the job never started. In a sweep that is the first
    point that failed, and `runs` has all points.
    """

    def __init__(
        self, message: str, report: "dict[str, Any] | None" = None, runs: "Sequence[Run]" = ()
    ) -> None:
        super().__init__(message)
        self.report = report
        self.runs = list(runs)


class Wrong(Error):
    """A result is wrong: a failed check, an overflow, a stray write."""


class Invalid(Error):
    """The job, a kernel, an input or an argument is at fault."""


class JobWarning(UserWarning):
    """A warning of a run's report."""


for _public in (Run, Error, Wrong, Invalid, JobWarning):
    _public.__module__ = "flowrun"  # as tracebacks show it


def for_python(message: str) -> str:
    """With `run`'s arguments in place of flags, and without the lines of a job that has none."""
    message = re.sub(rf"(?:^|(?<=\]: )){NAMELESS}(:\d+)?: ", "", message)
    message = FLAG.sub(lambda flag: f"`{flag[1].replace('set', 'params')}`", message)
    return SWITCH.sub(lambda flag: f"{flag[1].replace('-', '_')}=True", message)


def error_of(report: "dict[str, Any]", runs: "Sequence[Run]") -> Error:
    fault = report["error"]
    parts = [
        report["point"] and f"[{report['point']}]",
        ":".join(str(part) for part in (fault["file"], fault["line"]) if part),
        fault["stage"] and f"stage '{fault['stage']}'",
        fault["message"],
    ]
    kind = {"wrong": Wrong, "invalid": Invalid}.get(report["status"], Error)
    return kind(for_python(": ".join(filter(None, parts))), report, runs)
