"""A folder is one table."""

import datetime as dt
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from conftest import Refusal

SALES = pa.table(
    {
        "id": range(5),
        "year": [2023, 2024, 999, None, 2024],
        "shop": ["a/b", "50% = half", None, "Å ö", "north"],
        "day": [dt.date(2024, 1, 31)] * 5,
    }
)


def write(path, table=None, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table or pa.table(columns), path, write_statistics="no_counts" not in path)


def read(command, path="t"):
    command.sort(path, "id", "-o", "out.parquet")
    return pq.read_table("out.parquet")


@pytest.mark.parametrize("writer", ["pyarrow", "polars", "duckdb", "pagestore"])
def test_partition_columns_have_their_values_and_types(command, writer):
    keys = ["year", "shop", "day"]
    write("in.parquet", SALES)
    if writer == "pyarrow":
        pq.write_to_dataset(SALES, "t", partition_cols=keys)
    elif writer == "polars":
        pl.from_arrow(SALES).write_parquet("t", partition_by=keys)
    elif writer == "duckdb":
        duckdb.sql("copy (from 'in.parquet') to 't' (format parquet, partition_by (year, shop, day))")
    else:
        command.sort("in.parquet", "id", "--partition-by", ", ".join(keys), "-o", "t")
    found = read(command)
    assert found.to_pylist() == SALES.to_pylist() and found.schema.field("year").type == pa.int64()


def test_other_tools_read_our_partitions(command):
    write("in.parquet", SALES)
    command.sort("in.parquet", "id", "--partition-by", "year, shop", "-o", "t")
    by_pyarrow = pa.dataset.dataset("t", partitioning="hive").to_table()
    by_polars = pl.read_parquet("t", hive_partitioning=True).to_arrow()
    by_duckdb = duckdb.sql("from read_parquet('t/**/*.parquet', hive_partitioning = true)").to_arrow_table()
    for found in (by_pyarrow, by_polars, by_duckdb):
        assert sorted(found.to_pylist(), key=lambda row: row["id"]) == SALES.to_pylist()


def test_files_that_drifted_are_matched_by_name_and_widened(command):
    moment = dt.datetime(2024, 1, 31)
    coded = pa.array(["x"]).dictionary_encode()
    write("t/a.parquet", id=pa.array([1], "int32"), at=pa.array([moment], pa.timestamp("us")), s=coded, n=pa.nulls(1))
    write("t/b.parquet", n=[0.5], s=["y"], at=pa.array([1], pa.timestamp("ns")), id=[2**40], added=[True])
    found = read(command)
    assert found.column_names == ["id", "at", "s", "n", "added"]
    assert found["at"].cast(pa.int64()).to_pylist() == [1_706_659_200 * 10**9, 1]
    assert found.drop_columns("at").to_pydict() == {
        "id": [1, 2**40],
        "s": ["x", "y"],
        "n": [None, 0.5],
        "added": [None, True],
    }


def test_a_value_that_the_wider_type_would_change_is_refused(command):
    write("t/a.parquet", id=[1], x=[2**53 + 1])
    write("t/b.parquet", id=[2], x=[0.5])
    with pytest.raises(Refusal, match="a.parquet.*9007199254740993"):
        read(command)


def test_nested_fields_are_matched_by_name(command):
    write("t/a.parquet", id=[1], price=[{"net": 10}], lines=[[{"a": 1, "b": 2}]])
    write("t/b.parquet", id=[2], price=[{"gross": 40}], lines=[[{"b": 3, "a": 4}]])
    found = read(command)
    assert found["price"].to_pylist() == [{"net": 10, "gross": None}, {"net": None, "gross": 40}]
    assert found["lines"].to_pylist() == [[{"a": 1, "b": 2}], [{"a": 4, "b": 3}]]


def test_both_commands_see_the_same_files(command):
    for number, name in enumerate(
        ["a.parquet", "deeper/b.parquet", "c.pq", "000000_0", "no_counts.parquet", "[x]*.pq"]
    ):
        write(f"t/{name}", id=[number], v=pa.array([None if number == 4 else "v"], pa.string()))
    for name in ["_old.parquet", ".hidden.parquet", "_temporary/d.parquet"]:
        write(f"t/{name}", id=[99], v=["old"])
    Path("t/_SUCCESS").touch()
    assert read(command).to_pydict() == {"id": list(range(6)), "v": ["v", "v", "v", "v", None, "v"]}
    assert command.aggregate("t", "count(v) as n") == "n\n5\n"
    assert command.aggregate("t", "max(file) as last", "--filename", "file") == "last\nt/no_counts.parquet\n"


def test_columns_of_one_name_are_both_kept(command):
    write("t.parquet", pa.Table.from_arrays([[1], ["a"], ["b"]], ["id", "v", "v"]))
    assert command.sort("t.parquet", "id") == "id,v,v_1\n1,a,b\n"


@pytest.mark.parametrize("name", ["part-0.json", "000000_0", "x.csv.bz2"])
def test_a_file_of_unknown_kind_is_refused_by_name(command, name):
    write("t/a.parquet", id=[1])
    Path("t", name).write_text('{"id": 2}\n')
    with pytest.raises(Refusal, match=name):
        read(command)


@pytest.mark.parametrize(
    ("marker", "name"),
    [
        ("_delta_log/0.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_table_formats_are_refused_by_name(command, marker, name):
    write("t/data/a.parquet", id=[1])
    Path("t", marker).parent.mkdir()
    Path("t", marker).write_text("{}")
    for folder in ("t", "t/data"):
        with pytest.raises(Refusal, match=name):
            read(command, folder)
