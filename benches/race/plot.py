"""Draws what `race.py --json` wrote: how many times longer each peer takes than pagestore."""

import argparse
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

PEERS = {
    "duckdb": ("DuckDB", "#d99a00"),
    "datafusion": ("DataFusion", "#d1495b"),
    "polars": ("Polars", "#2a7fba"),
    "clickhouse": ("ClickHouse", "#3a9d5d"),
}
TICKS = [0.5, 1, 2, 4, 8, 16]
LEFT, TOP, ROW, PANEL, GAP = 140, 56, 16, 330, 40

Race = dict[str, Any]


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def dot(x: float, y: float, color: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.0f}" r="4.5" fill="{color}" fill-opacity="0.85"/>'


def panel(left: int, budget: int, races: list[Race]) -> Iterator[str]:
    def place(ratio: float) -> float:
        shown = min(max(ratio, TICKS[0]), TICKS[-1])
        return left + PANEL * math.log(shown / TICKS[0], TICKS[-1] / TICKS[0])

    bottom = TOP + ROW * len(races)
    yield text(left + PANEL / 2, TOP - 10, f"budget of {budget} MiB")
    for tick in TICKS:
        yield f'<path d="M{place(tick):.0f} {TOP}V{bottom}" stroke="{"#222" if tick == 1 else "#ddd"}"/>'
        yield text(place(tick), bottom + 14, "pagestore" if tick == 1 else f"{tick:g}x")
    for row, race in enumerate(races):
        y = TOP + ROW * (row + 0.5)
        yield f'<path d="M{left} {y:.0f}h{PANEL}" stroke="#eee"/>'
        for peer, (_, color) in PEERS.items():
            if peer in race and not race[peer]["error"] and not race["pagestore"]["error"]:
                ratio = race[peer]["seconds"] / race["pagestore"]["seconds"]
                yield dot(place(ratio), y, color)


def figure(races: list[Race]) -> Iterator[str]:
    budgets, jobs = (list(dict.fromkeys(race[key] for race in races)) for key in ("budget", "workload"))
    width, height = LEFT + len(budgets) * (PANEL + GAP), TOP + ROW * len(jobs) + 50
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif"'
    yield ' font-size="12"><rect width="100%" height="100%" fill="white"/>'
    yield f'<g font-size="15">{text(width / 2, 20, "How many times longer each peer takes than pagestore")}</g>'
    yield from (text(LEFT - 12, TOP + ROW * row + 13, job, "end") for row, job in enumerate(jobs))
    for column, budget in enumerate(budgets):
        yield from panel(LEFT + column * (PANEL + GAP), budget, [race for race in races if race["budget"] == budget])
    for column, (name, color) in enumerate(PEERS.values()):
        yield dot(LEFT + 100 * column, height - 14, color)
        yield text(LEFT + 100 * column + 10, height - 10, name, "start")
    yield text(width - GAP, height - 10, "no dot: it failed", "end")
    yield "</svg>\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("svg", type=Path)
    args = parser.parse_args()
    args.svg.write_text("\n".join(figure(json.loads(args.json.read_text()))))
