"""Draws the chart of docs/performance.md from that page's own tables.

    python3 tests/bench/chart.py > docs/pictures/performance.svg

A row counts where its last two cells are a peer and the share of the peer's time that flowrun took.
"""

import math
import re
from dataclasses import dataclass
from html import escape
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs/performance.md"
DEVICES = ("Two CPU cores", "One GPU")

WIDTH = 940
ROW = 17
LABELS_END = 400
EVEN = 470  # where flowrun and its peer take the same time
DECADE = 120
STYLE = """
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --rule: #d1d9e0;
      --faster: #0969da; --slower: #bc4c00; font: 12px system-ui, sans-serif }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #f0f6fc; --faint: #9198a1; --rule: #3d444d;
        --faster: #4493f8; --slower: #f0883e }
}
text { fill: var(--ink) } .faint { fill: var(--faint) } .paper { fill: var(--paper) }
.title { font-size: 14px; font-weight: 600 } .rule { stroke: var(--rule) }
.even { stroke: var(--ink) } .faster { fill: var(--faster) } .slower { fill: var(--slower) }
"""


@dataclass(frozen=True)
class Bar:
    workload: str
    peer: str
    speedup: float


def bars_of(page: str, device: str) -> list[Bar]:
    section = page.partition(f"\n## {device}\n")[2].partition("\n#")[0]
    rows = re.findall(r"^\| (.+?) \|.*\| ([^|]+) \| ([\d.]+) \|$", section, re.MULTILINE)
    return [Bar(name.replace("`", ""), peer, 1 / float(share)) for name, peer, share in rows]


def place(speedup: float) -> float:
    return round(EVEN + DECADE * math.log10(speedup), 1)


def text(x: float, y: int, words: str, kind: str = "", anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" class="{kind}" text-anchor="{anchor}">{escape(words)}</text>'


def panel(device: str, bars: list[Bar], top: int) -> list[str]:
    bottom = top + 26 + ROW * len(bars)
    parts = [text(LABELS_END, top + 14, device, "title", "end")]
    for tick in (0.5, 1, 2, 5, 10, 20, 50, 100):
        kind = "even" if tick == 1 else "rule"
        parts.append(f'<path class="{kind}" d="M{place(tick)} {top + 20}V{bottom}"/>')
        parts.append(text(place(tick), top + 14, f"{tick:g}×", "faint", "middle"))
    for number, bar in enumerate(bars):
        y = top + 24 + ROW * number
        left, right = sorted((EVEN, place(bar.speedup)))
        kind = "faster" if bar.speedup >= 1 else "slower"
        label = bar.workload if len(bar.workload) <= 58 else bar.workload[:57] + "…"
        figure = f"{bar.speedup:.0f}" if bar.speedup >= 10 else f"{bar.speedup:.2g}"
        parts += [
            text(LABELS_END, y + 11, label, anchor="end"),
            f'<path class="{kind}" d="M{left} {y + 1}H{right}v12H{left}z"/>',
            text(right + 6, y + 11, f"{figure}× {bar.peer.replace('`', '')}", "faint"),
        ]
    return parts


def chart(page: str) -> str:
    parts = [text(EVEN, 22, "flowrun's speed over that of its fastest peer", "title")]
    top = 36
    for device in DEVICES:
        bars = bars_of(page, device)
        parts += panel(device, bars, top)
        top += 44 + ROW * len(bars)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {top}" width="{WIDTH}">',
            f'<style>{STYLE}</style><rect class="paper" width="100%" height="100%"/>',
            *parts,
            "</svg>",
        ]
    )


if __name__ == "__main__":
    print(chart(PAGE.read_text(encoding="utf-8")))
