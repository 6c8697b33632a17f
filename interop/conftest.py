"""Runs the commands in a folder of the test's own. PAGESTORE_BIN names the folder that they were built into."""

import os
import subprocess
from pathlib import Path

import pytest

BIN = Path(os.environ.get("PAGESTORE_BIN", Path(__file__).parent.parent / "target" / "debug")).resolve()


class Command:
    """The same jobs, asked of `pagestore` or of `pagestore-sql`."""

    def __init__(self, name):
        self.name = name
        self.is_sql = name == "pagestore-sql"

    def run(self, *arguments):
        done = subprocess.run([BIN / self.name, *arguments], capture_output=True, text=True, timeout=120, check=False)
        assert done.returncode in (0, 1, 2), done.stderr
        if done.returncode != 0:
            raise Refusal(done.stderr)
        return done.stdout

    def sort(self, table, by, *options):
        if self.is_sql:
            return self.run(f"--table=t={table}", "-c", f"select * from t order by {by}", *options)
        return self.run("sort", table, "--by", by, *options)

    def aggregate(self, table, functions, *options):
        if self.is_sql:
            return self.run(f"--table=t={table}", "-c", f"select {functions} from t", *options)
        return self.run("aggregate", table, "--agg", functions, *options)


class Refusal(Exception):
    """The command's message."""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["pagestore", "pagestore-sql"])
def command(request):
    return Command(request.param)


@pytest.fixture
def pagestore():
    return Command("pagestore")


@pytest.fixture
def sql():
    return Command("pagestore-sql")
