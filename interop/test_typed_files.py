"""Files with types whose meaning is easily lost."""

import datetime as dt
import json
import struct
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from conftest import Refusal

LEVELS = ["low", "mid", "high"]


def column(path, name):
    return (pq.read_table(path) if path.endswith("parquet") else pa.feather.read_table(path))[name].to_pylist()


def test_int96_reaches_the_year_9999(command):
    moments = [dt.datetime(9999, 12, 31), dt.datetime(2020, 5, 1), dt.datetime(1, 1, 1, 0, 0, 0, 1)]
    table = pa.table({"at": moments, "boxed": [{"ats": [moment]} for moment in moments]})
    pq.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    command.sort("in.parquet", "at", "-o", "out.parquet")
    assert pq.read_table("out.parquet").to_pylist() == table.to_pylist()[::-1]


def test_int96_keeps_nanoseconds_that_come_late(command):
    table = pa.table({"at": pa.array([10**9] * 200_000 + [10**9 + 1], pa.timestamp("ns"))})
    pq.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False, row_group_size=50_000)
    assert command.aggregate("in.parquet", "max(at) as last") == "last\n1970-01-01T00:00:01.000000001\n"


def test_intervals_keep_their_months(command):
    duckdb.sql("copy (select 1 as id, interval 14 months as span) to 'in.parquet'")
    assert command.sort("in.parquet", "id") == "id,span\n1,14 mons\n"
    command.sort("in.parquet", "id", "-o", "out.parquet")
    assert duckdb.sql("select span::varchar from 'out.parquet'").fetchall() == [("1 year 2 months",)]


def test_an_interval_that_parquet_cannot_hold_is_refused_by_name(command):
    spans = pa.array([(0, 0, 1)], pa.month_day_nano_interval())
    pa.feather.write_feather(pa.table({"id": [1], "span": spans}), "in.arrow")
    with pytest.raises(Refusal, match="span"):
        command.sort("in.arrow", "id", "-o", "out.parquet")
    assert not Path("out.parquet").exists()


@pytest.mark.parametrize(
    "value",
    ["uuid()", "'[1]'::json", "{'a': 1}::variant", "'POINT (1 2)'::geometry", "'10:00:00+00'::timetz", "['[1]'::json]"],
)
def test_logical_types_are_seen_alike_in_the_output(command, value):
    duckdb.sql(f"copy (select 1 as id, {value} as x) to 'in.parquet'")
    command.sort("in.parquet", "id", "-o", "out.parquet")
    seen = [
        (duckdb.sql(f"select typeof(x), x::varchar from '{name}'").fetchall(), pq.read_schema(name).field("x").type)
        for name in ("in.parquet", "out.parquet")
    ]
    assert seen[1] == seen[0]


def test_json_that_is_not_utf8_is_refused(command):
    texts = pa.array([b'"\xff"'] * 9).view(pa.string())
    pq.write_table(pa.table({"id": range(9), "x": pa.ExtensionArray.from_storage(pa.json_(), texts)}), "in.parquet")
    with pytest.raises(Refusal, match="in.parquet"):
        command.sort("in.parquet", "id")


def test_a_stream_in_the_framing_before_arrow_1_is_recognized(command):
    table = pa.table({"id": [2, 1]})
    with pa.ipc.new_stream("in", table.schema, options=pa.ipc.IpcWriteOptions(use_legacy_format=True)) as writer:
        writer.write_table(table)
    assert command.sort("in", "id") == "id\n1\n2\n"


def test_seconds_and_date64_are_times_to_any_reader(command):
    kinds = {"moment": pa.timestamp("s"), "day": pa.date64(), "clock": pa.time32("s")}
    pa.feather.write_feather(pa.table({name: pa.array([0], kind) for name, kind in kinds.items()}), "in.arrow")
    command.sort("in.arrow", "day", "-o", "out.parquet")
    assert duckdb.sql("from 'out.parquet'").fetchall() == [(dt.datetime(1970, 1, 1), dt.date(1970, 1, 1), dt.time())]


def write_geoparquet(path, x):
    shape = {"encoding": "WKB", "geometry_types": ["Point"], "bbox": [x, x, x, x]}
    geo = {"version": "1.1.0", "primary_column": "shape", "columns": {"shape": shape}}
    table = pa.table({"id": [x], "shape": [struct.pack("<BIdd", 1, 1, x, x)]})
    pq.write_table(table.replace_schema_metadata({"geo": json.dumps(geo), "owner": "us"}), path)


def test_geoparquet_is_in_the_footer_and_holds_for_the_output(command, pagestore):
    Path("parts").mkdir()
    write_geoparquet("parts/a.parquet", 1)
    write_geoparquet("parts/b.parquet", 5)
    command.sort("parts", "id", "-o", "out.parquet")
    footer = pq.read_metadata("out.parquet").metadata
    shape = json.loads(footer[b"geo"])["columns"]["shape"]
    # SQL may have left rows out, or changed them.
    assert shape["encoding"] == "WKB" and shape.get("bbox") == (None if command.is_sql else [1, 1, 5, 5])
    assert command.is_sql or footer[b"owner"] == b"us"

    pagestore.sort("parts", "id", "--select", "id", "-o", "out.parquet")
    assert b"geo" not in pq.read_metadata("out.parquet").metadata


@pytest.mark.parametrize("kind", ["parquet", "feather"])
def test_a_named_range_index_stays_with_its_rows_and_an_unnamed_one_goes(command, kind):
    frame = pd.DataFrame({"v": [30, 10, 20]}, index=pd.RangeIndex(1001, 1004, name="id"))
    getattr(frame, f"to_{kind}")(f"in.{kind}")
    command.sort(f"in.{kind}", "v", "-o", "out.parquet")
    assert pd.read_parquet("out.parquet").reset_index()[["id", "v"]].values.tolist() == [
        [1002, 10],
        [1003, 20],
        [1001, 30],
    ]

    getattr(frame.rename_axis(None), f"to_{kind}")(f"in.{kind}")
    command.sort(f"in.{kind}", "v", "-o", "out.parquet")
    assert pd.read_parquet("out.parquet").to_dict() == {"v": {0: 10, 1: 20, 2: 30}}


def write_levels(path, writer):
    values = ["high", "low", None, "mid", "high"]
    if writer == "polars":
        frame = pl.DataFrame({"level": pl.Series(values, dtype=pl.Enum(LEVELS))})
        return frame.write_parquet(path) if path.endswith("parquet") else frame.write_ipc(path)
    frame = pd.DataFrame({"level": pd.Categorical(values, LEVELS, ordered=True)})
    return frame.to_parquet(path) if path.endswith("parquet") else frame.to_feather(path)


@pytest.mark.parametrize("writer", ["pandas", "polars"])
@pytest.mark.parametrize("source", ["in.parquet", "in.arrow"])
def test_ordered_categories_keep_their_order(command, source, writer):
    write_levels(source, writer)
    assert command.aggregate(source, "min(level) as a, max(level) as b") == "a,b\nlow,high\n"
    for target in ("out.parquet", "out.arrow"):
        command.sort(source, "level desc nulls last", "-o", target)
        found = pd.read_parquet(target) if target.endswith("parquet") else pd.read_feather(target)
        assert found["level"].dropna().tolist() == ["high", "high", "mid", "low"]
        assert found["level"].cat.ordered and found["level"].cat.categories.tolist() == LEVELS


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("select count(*) from t where level > 'low'", "3"),
        ("select count(*) from t where level between 'low' and 'mid'", "2"),
        ("select count(*) from t where level < (select max(level) from t)", "2"),
        ("select distinct level from t where level is not null order by level", "low mid high"),
        ("select level from t where level is not null group by level order by 1 desc", "high mid low"),
        ("select distinct max(level) over () from t", "high"),
        ("select distinct greatest(level, 'mid') from t where level = 'high'", "high"),
        ("select level from (select level, rank() over (order by level) as n from t) where n = 2", "mid"),
        ("select first_value(level order by level desc nulls last) from t", "high"),
        ("create view v as select * from t where level >= 'mid'; select min(level) from v", "mid"),
        ("select max(cast(level as text)) from t", "mid"),
    ],
)
def test_sql_compares_ordered_categories_by_rank(sql, query, rows):
    write_levels("in.parquet", "pandas")
    assert sql.run("--table=t=in.parquet", "-c", query, "--no-output-header").split() == rows.split()
    with pytest.raises(Refusal, match="middle is not among the ordered categories"):
        sql.run("--table=t=in.parquet", "-c", "select * from t where level < 'middle'")


@pytest.mark.parametrize("target", ["out.parquet", "out.arrow"])
@pytest.mark.parametrize("source", ["parquet", "arrow"])
def test_narrow_codes_widen(command, source, target):
    Path("parts").mkdir()
    for part in "ab":
        names = pa.DictionaryArray.from_arrays(pa.array(range(100), pa.int8()), [f"{part}{n:02}" for n in range(100)])
        write = pq.write_table if source == "parquet" else pa.feather.write_feather
        write(pa.table({"name": names}), f"parts/{part}.{source}")
    command.sort("parts", "name", "-o", target)
    assert column(target, "name") == [f"{part}{n:02}" for part in "ab" for n in range(100)]


@pytest.mark.parametrize("values", [pa.array(["b", "a"], pa.string_view()), pa.array([b"bb", b"aa"], pa.binary(2))])
def test_any_dictionary_goes_to_parquet(command, values):
    coded = pa.DictionaryArray.from_arrays(pa.array([0, 1, None], pa.uint32()), values)
    table = pa.table({"id": [2, 1, 3], "x": coded, "boxed": pa.StructArray.from_arrays([coded], ["x"])})
    pa.feather.write_feather(table, "in.arrow")
    command.sort("in.arrow", "id", "-o", "out.parquet")
    expected = [values[1].as_py(), values[0].as_py(), None]
    assert column("out.parquet", "x") == expected and column("out.parquet", "boxed") == [{"x": x} for x in expected]


def test_extreme_values_are_written_as_text(command):
    values = "1 as id, 'infinity'::date as a, '-infinity'::timestamp as b, ['infinity'::date] as c, '24:00'::time as d"
    duckdb.sql(f"copy (select {values}) to 'in.parquet'")
    assert command.sort("in.parquet", "id") == "id,a,b,c,d\n1,infinity,-infinity,[infinity],24:00:00\n"


def test_an_order_of_floats_is_not_recorded(pagestore, sql):
    pq.write_table(pa.table({"x": [0.0, float("nan"), -0.0, -float("nan"), 1.0], "n": range(5)}), "in.parquet")
    pagestore.sort("in.parquet", "x", "--stable", "-o", "out.parquet")
    assert not pq.read_metadata("out.parquet").row_group(0).sorting_columns
    assert sql.sort("out.parquet", "x") == sql.sort("in.parquet", "x")


def test_integers_and_floats_join_by_exact_value(pagestore):
    pq.write_table(pa.table({"k": [1, 2, 2**53 + 1, 2**63 - 1], "a": list("abcd")}), "left.parquet")
    pq.write_table(pa.table({"k": [1.0, 2.5, None, 2.0**53, 2.0**63], "b": list("vwxyz")}), "right.parquet")
    assert pagestore.run("join", "left.parquet", "right.parquet", "--on", "k", "--select", "a, b") == "a,b\na,v\n"
