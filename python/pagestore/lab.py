"""Experiments from a notebook: sweep a job, replay or play its trace, and look at the bytes of a page.

Wherever an eviction policy is asked for, a class of your own will do. It is a `Chooser` or a `Listener`:

    class LastIn:
        def choose(self, pages, wanted):
            return sorted(pages, key=lambda page: page.loaded_at, reverse=True)
"""

import html
import pathlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, Unpack

from . import _native
from ._native import Page
from ._options import Items, Path, Reading, Size, arguments, checked, path_of
from ._policies import Chooser, Listener, Policies, named
from ._result import Result
from ._sources import Input, source_of
from ._table import Table

__all__ = ["Chooser", "Inspection", "Listener", "Page", "Player", "inspect", "play", "replay", "sweep"]

Device: TypeAlias = Literal["nvme", "disk", "object-storage"]


@dataclass(frozen=True, repr=False)
class Player:
    """A page that plays a trace, and needs no network. A notebook shows it inline."""

    html: str

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 760px; border: none"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


@dataclass(frozen=True, repr=False)
class Inspection:
    """A few rows as bytes on a page, before eviction and after reloading. A notebook shows the picture."""

    text: str
    svg: str

    def __repr__(self) -> str:
        return self.text

    def _repr_svg_(self) -> str:
        return self.svg


def sweep(
    job: Result,
    memory: Size | Sequence[Size],
    *,
    eviction: Policies = "planned",
    victim: Items | None = None,
    threads: int | Sequence[int] | None = None,
    repeats: int = 1,
    device: Device = "nvme",
    out: Path | None = None,
) -> Table:
    """Runs `job` under each combination of budgets, policies and threads, and checks that the answers agree.

    The other settings are those of the job's manager, and the job can still be read afterwards. Returns a row for each
    timed run. The folder `out` gets the same as CSV, and plots.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = pathlib.Path(path_of(out or scratch))
        options = {"memory": memory, "victim": victim, "threads": threads, "repeats": repeats, "device": device}
        _native.sweep(job._outcome, arguments({**options, "out": folder}), named(eviction), job._display())
        return Table(_native.Rows.from_csv((folder / "results.csv").read_text(encoding="utf-8")))


def replay(
    trace: Path,
    *,
    memory: Size | Sequence[Size] | None = None,
    frames: int | Sequence[int] | None = None,
    eviction: Policies = (),
    device: Device = "nvme",
) -> Table:
    """Counts the pages that each policy would read and write for a trace, without moving any.

    The default is the recorded budget, and all built-in policies with "belady", which knows the future. With `frames`,
    it replays as textbooks do: one page is evicted at a time, and none ahead of need.
    """
    line = arguments({"memory": memory, "frames": frames, "device": device})
    return Table(_native.Rows.from_csv(_native.replay([*line, "--", path_of(trace)], named(eviction))))


def play(
    trace: Path, *, eviction: Policies = "planned,lru", memory: Size | None = None, frames: int | None = None
) -> Player:
    """Plays a trace under one policy, or two side by side."""
    return Player(_native.play(path_of(trace), arguments({"memory": memory, "frames": frames}), named(eviction)))


def inspect(
    source: Input,
    *,
    by: Items | None = None,
    select: Items | None = None,
    rows: int = 3,
    narrow: bool = False,
    **reading: Unpack[Reading],
) -> Inspection:
    """Shows the first `rows` as a sort `by` these keys stores them; if `narrow`, with codes in place of values."""
    options = {"by": by, "select": select, "rows": rows, "narrow": narrow}
    return Inspection(*_native.inspect(source_of(source), arguments({**options, **checked(reading, Reading)})))
