"""Prints tables a row at a time, so that a run which is cut short has still said something."""

import contextlib
from collections.abc import Iterator

from peers import Absent


def figure(value: float | None) -> str:
    """Three significant digits, and no exponent for large numbers."""
    if value is None:
        return ""
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def verdict(ratio: float, target: float) -> str:
    return f"{target:g} {'met' if ratio <= target else 'MISSED'}"


class Output:
    def __init__(self, markdown: bool) -> None:
        self.markdown = markdown
        self.widths: list[int] = []
        self.notes: list[str] = []
        self.failed = False

    def start_table(self, title: str, columns: dict[str, int]) -> None:
        """`columns` gives each heading's width."""
        self.widths = list(columns.values())
        print(f"\n### {title}\n" if self.markdown else f"\n{title}")
        self.row(*columns)
        if self.markdown:
            print("|" + "---|" * len(columns))

    def row(self, *cells: str) -> None:
        filled = [*cells, *[""] * (len(self.widths) - len(cells))]
        if self.markdown:
            print("| " + " | ".join(filled) + " |", flush=True)
        else:
            print("  ".join(map(str.ljust, filled, self.widths)).rstrip(), flush=True)

    def end_table(self) -> None:
        if self.notes:
            print()
        for note in self.notes:
            print(f"- {note}", flush=True)
        self.notes.clear()

    @contextlib.contextmanager
    def attempt(self, what: str, is_peer: bool = False) -> Iterator[None]:
        """Notes what goes wrong, and lets the benchmark go on."""
        try:
            yield
        except (Absent, ModuleNotFoundError) as missing:
            name = getattr(missing, "name", missing)
            self.notes.append(f"Skipped {what}: {name} is not installed")
        except Exception as error:
            self.failed |= not is_peer
            self.notes.append(f"FAILED {what}: {type(error).__name__}: {str(error)[:600]}")
