"""Races `pagestore` against GNU sort and DuckDB from one CSV file to another, and checks every answer."""

import argparse
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import duckdb

from peer import Setup
from race import SLACK_MIB, Result, execute, median, time_peer

LEAD_OVER_SORT = 2.0
LEAD_OVER_DUCKDB = 1.0


@dataclass(frozen=True)
class Workload:
    name: str
    args: str
    sql: str
    pipeline: str  # reads the rows without their header; {sort} stands for sort with its limits
    order: str = ""  # the column that the output must be in the order of


WORKLOADS = [
    Workload(
        "sort-number", "sort --by l_partkey", "select * from t order by l_partkey", "{sort} -t, -s -k2,2n", "l_partkey"
    ),
    Workload(
        "sort-text", "sort --by l_comment", "select * from t order by l_comment", "{sort} -t, -s -k16", "l_comment"
    ),
    Workload(
        "group-few",
        "aggregate --by l_partkey --agg 'count(*) as n'",
        "select l_partkey, count(*) as n from t group by all",
        "cut -d, -f2 | {sort} | uniq -c",
    ),
    Workload(
        "group-many",
        "aggregate --by 'l_partkey, l_suppkey, l_shipdate' --agg 'count(*) as n'",
        "select l_partkey, l_suppkey, l_shipdate, count(*) as n from t group by all",
        "cut -d, -f2,3,11 | {sort} | uniq -c",
    ),
]


@dataclass
class Job:
    workload: Workload
    file: Path
    binary: str
    mib: int
    threads: int

    def ours(self, scratch: str) -> list[str]:
        limits = ["--memory", f"{self.mib}MiB", "--threads", str(self.threads), "--spill-dir", scratch]
        return [self.binary, *shlex.split(self.workload.args), str(self.file), *limits, "-o", f"{scratch}/out.csv"]

    def gnu_sort(self, scratch: str) -> list[str]:
        sort = f'sort -S {self.mib}M --parallel={self.threads} -T "$2"'
        script = f'{{ read -r _; {self.workload.pipeline.format(sort=sort)}; }} < "$1" > "$2/out.csv"'
        return ["env", "LC_ALL=C", "bash", "-o", "pipefail", "-c", script, "bash", str(self.file), scratch]

    def duckdb(self, scratch: str) -> Setup:
        return Setup(self.mib, self.threads, scratch, {"t": str(self.file)}, f"{scratch}/out.csv")


def lineitem(folder: Path, scale: float) -> Path:
    """TPC-H's lineitem, of 1 GB at scale 1."""
    path = folder / f"csv-{scale:g}" / "lineitem.csv"
    if not path.exists():
        tpchgen = Path(sys.executable).with_name("tpchgen-cli")
        subprocess.run([tpchgen, "csv", "-s", str(1.35 * scale), "-T", "lineitem", "-o", path.parent], check=True)
    return path


def run(engine: str, job: Job) -> Result:
    with tempfile.TemporaryDirectory() as scratch:
        if engine == "duckdb":
            return time_peer(engine, job.duckdb(scratch), job.workload.sql)
        peak, command = Path(scratch, "peak"), job.ours(scratch) if engine == "pagestore" else job.gnu_sort(scratch)
        start = time.perf_counter()
        _, error = execute(["/usr/bin/time", "-f", "%M", "-o", str(peak), *command])
        return Result(error=error) if error else Result(time.perf_counter() - start, int(peak.read_text()) / 1024)


def wrong_answer(job: Job) -> str:
    """Why our output differs from DuckDB's answer; empty if it does not."""
    with tempfile.TemporaryDirectory() as scratch:
        if error := execute(job.ours(scratch))[1]:
            return error
        db = duckdb.connect(config={"temp_directory": scratch})
        db.read_csv(str(job.file)).create_view("t")
        expected, actual = db.sql(job.workload.sql), db.read_csv(f"{scratch}/out.csv")
        digest = f"count(*), sum(hash({', '.join(expected.columns)})::hugeint)"
        if expected.aggregate(digest).fetchall() != actual.aggregate(digest).fetchall():
            return "rows differ from DuckDB's"
        if order := job.workload.order:
            keys = actual.select(order).to_arrow_table()[0]
            if not keys.equals(expected.select(order).order(order).to_arrow_table()[0]):
                return "rows are out of order"
    return ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", required=True, help="the pagestore binary")
    parser.add_argument("--memory", type=int, default=256, metavar="MIB")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--data", type=Path, default=Path(tempfile.gettempdir(), "pagestore-race"))
    args = parser.parse_args()

    engines, faults = ["pagestore", "sort", "duckdb"], []
    print(f"| workload | {' | '.join(engines)} | over sort | over duckdb |\n{'|---' * 6}|")
    for workload in WORKLOADS:
        job = Job(workload, lineitem(args.data, args.scale), args.bin, args.memory, args.threads)
        rounds = [[run(engine, job) for engine in engines] for _ in range(args.repeats)]
        ours, *peers = [median(list(runs)) for runs in zip(*rounds)]
        leads = [None if ours.error or peer.error else peer.seconds / ours.seconds for peer in peers]
        cells = [*map(str, [ours, *peers]), *(f"{lead:.2f}x" if lead else "-" for lead in leads)]
        print(f"| {workload.name} | {' | '.join(cells)} |", flush=True)
        is_slow = any(lead and lead < need for lead, need in zip(leads, [LEAD_OVER_SORT, LEAD_OVER_DUCKDB]))
        over = f"peak {ours.mib:.0f} MiB" if ours.mib > job.mib + SLACK_MIB else ""
        if fault := ours.error or wrong_answer(job) or over or ("too slow" if is_slow else ""):
            faults.append(f"{workload.name}: {fault}")
    print("", *faults, f"{len(faults)} faults", sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
