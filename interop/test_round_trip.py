"""Each tool writes a column of each type. We sort the rows into each format, and the tool reads them back.

Text has no types, so its reader is told them.
"""

import duckdb
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
import pytest

from columns import ROWS, arrow_columns, arrow_only_columns, shuffled_ids

SEED = 16
COLUMNS = arrow_columns(SEED)
IN_TEXT = [name for name in COLUMNS if name.startswith(("bool", "int", "uint", "float64", "string", "date32"))]
IN_TEXT += ["short_decimal128", "decimal128", "timestamp_ms", "timestamp_us", "zoned_us", "time_us"]


def table_of(columns, without=()):
    kept = {name: column for name, column in columns.items() if name not in without}
    return pa.table({"id": shuffled_ids(SEED), **kept})


def write_arrow(table, path):
    if path.endswith(".parquet"):
        return pq.write_table(table, path)
    with (pa.ipc.new_file if path.endswith(".arrow") else pa.ipc.new_stream)(path, table.schema) as writer:
        return writer.write_table(table, max_chunksize=25)


def read_arrow(path):
    if path.endswith(".parquet"):
        return pq.read_table(path)
    return (pa.ipc.open_file if path.endswith(".arrow") else pa.ipc.open_stream)(path).read_all()


def assert_sorted_copy(found, given):
    """Row by row, because pyarrow cannot take rows from every type."""
    found.validate(full=True)
    assert found.column_names == given.column_names
    order = sorted(range(ROWS), key=given["id"].to_pylist().__getitem__)
    for name in given.column_names:
        assert found[name].type == given[name].type, name
        for row, source in enumerate(order):
            value, expected = found[name][row], given[name][source]
            assert value == expected or value.as_py() == expected.as_py(), (name, row)


@pytest.mark.parametrize("target", ["parquet", "arrow", "arrows"])
@pytest.mark.parametrize("source", ["parquet", "arrow", "arrows"])
def test_pyarrow(command, source, target):
    has_parquet = "parquet" in (source, target)
    table = table_of(COLUMNS if has_parquet else COLUMNS | arrow_only_columns(SEED))
    write_arrow(table, f"in.{source}")
    command.sort(f"in.{source}", "id", "-o", f"out.{target}")
    found = read_arrow(f"out.{target}")
    if has_parquet:
        # Parquet has no seconds, for example. Where the type is not the first one, it is what pyarrow makes of that.
        write_arrow(table, "own.parquet")
        own = read_arrow("own.parquet")
        table = pa.table({field.name: (table if field in table.schema else own)[field.name] for field in found.schema})
        assert table.column_names == own.column_names
    assert_sorted_copy(found, table)


@pytest.mark.parametrize("target", ["csv", "tsv", "jsonl"])
def test_pyarrow_text(command, target):
    table = table_of({name: COLUMNS[name] for name in IN_TEXT}, without=["string_view", "float64"])
    if target == "jsonl":
        table = table.drop_columns(["date32", "time_us"]).append_column("struct", COLUMNS["struct"])
    pq.write_table(table, "in.parquet")
    command.sort("in.parquet", "id", "-o", f"out.{target}")
    if target == "jsonl":
        found = pa.json.read_json("out.jsonl", parse_options=pa.json.ParseOptions(explicit_schema=table.schema))
    else:
        layout = pa.csv.ParseOptions(delimiter="," if target == "csv" else "\t", newlines_in_values=True)
        types = pa.csv.ConvertOptions(column_types=table.schema, strings_can_be_null=True)
        found = pa.csv.read_csv(f"out.{target}", parse_options=layout, convert_options=types)
    assert_sorted_copy(found, table)


def pandas_frame():
    names = ["bool", "int8", "int64", "uint64", "float32", "float64", "string", "binary", "short_decimal128", "date32"]
    names += ["timestamp_us", "timestamp_ns", "zoned_ms", "zoned_ns", "duration_ns", "time_us", "dictionary", "ordered"]
    frame = table_of({name: COLUMNS[name] for name in [*names, "list", "struct"]}).to_pandas()
    return frame.assign(
        nullable_int=pd.array(COLUMNS["int32"].to_pylist(), "Int32"),
        nullable_bool=pd.array(COLUMNS["bool"].to_pylist(), "boolean"),
        period=pd.period_range("2020-01", periods=ROWS, freq="M"),
        bounds=pd.interval_range(0, ROWS),
    )


@pytest.mark.parametrize("target", ["parquet", "feather"])
@pytest.mark.parametrize("source", ["parquet", "feather"])
def test_pandas(command, source, target):
    getattr(pandas_frame(), f"to_{source}")(f"in.{source}")
    command.sort(f"in.{source}", "id", "-o", f"out.{target}")
    expected = getattr(pd, f"read_{source}")(f"in.{source}").sort_values("id", ignore_index=True)
    found = getattr(pd, f"read_{target}")(f"out.{target}")
    # Categories without an order may come in any.
    for frame in (expected, found):
        frame["dictionary"] = frame["dictionary"].cat.set_categories(sorted(set(frame["dictionary"].dropna())))
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize("target", ["csv", "jsonl"])
def test_pandas_text(command, target):
    frame = pandas_frame()[["id", "float32", "string", "nullable_int", "nullable_bool"]].astype({"float32": float})
    frame = frame.assign(float32=frame["float32"].clip(-1e9, 1e9))
    types = frame.dtypes.to_dict()
    if target == "csv":
        frame.to_csv("in.csv", index=False)
    else:
        frame.to_json("in.jsonl", orient="records", lines=True)

    def read(path):
        if target == "csv":
            return pd.read_csv(path, dtype=types)
        return pd.read_json(path, lines=True, dtype=types, precise_float=True)

    command.sort(f"in.{target}", "id", "-o", f"out.{target}")
    pd.testing.assert_frame_equal(read(f"out.{target}"), read(f"in.{target}").sort_values("id", ignore_index=True))


def polars_frame():
    frame = pl.from_arrow(table_of(COLUMNS, without=["decimal256", "uuid", "json", "map"]))
    level = pl.col("ordered").cast(pl.String).cast(pl.Enum(["low", "mid", "high", "never used"]))
    return frame.with_columns(ordered=level, levels=pl.concat_list(level, level), boxed=pl.struct("dictionary", level))


@pytest.mark.parametrize("target", ["parquet", "ipc"])
@pytest.mark.parametrize("source", ["parquet", "ipc"])
def test_polars(command, source, target):
    frame = polars_frame()
    getattr(frame, f"write_{source}")(f"in.{source}")
    command.sort(f"in.{source}", "id", "-o", f"out.{target}")
    pl.testing.assert_frame_equal(getattr(pl, f"read_{target}")(f"out.{target}"), frame.sort("id"), check_exact=True)


@pytest.mark.parametrize("target", ["csv", "ndjson"])
def test_polars_text(command, target):
    # Polars reads no JSON number as a decimal.
    not_in_json = ["float64", "time_us", "short_decimal128", "decimal128"]
    frame = polars_frame().select("id", *IN_TEXT).drop(not_in_json if target == "ndjson" else [])
    frame.write_parquet("in.parquet")
    command.sort("in.parquet", "id", "-o", f"out.{target}")
    found = getattr(pl, f"read_{target}")(f"out.{target}", schema=frame.schema)
    pl.testing.assert_frame_equal(found, frame.sort("id"), check_exact=True)


def duckdb_with_table():
    """`t` has what DuckDB makes of Arrow's types, and types of its own."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.register("given", table_of(COLUMNS, without=["float16", "decimal256", *filter(is_duration, COLUMNS)]))
    database.sql("""
        create table t as select *,
            to_months(id::int) + to_days(3) + to_milliseconds(id * 1001) as span,
            (time_us::varchar || '+00')::timetz as time_with_zone,
            ['infinity', '-infinity', '2024-02-29'][id % 3 + 1]::date as far_day,
            ['infinity', '-infinity', '2024-02-29 12:00'][id % 3 + 1]::timestamp as far_moment,
            "ordered"::enum('low', 'mid', 'high') as level,
            {'key': uuid, 'spans': [to_months(id::int)]} as boxed
        from given""")
    return database


def is_duration(name):
    return name.startswith("duration")


def rows_and_types(relation):
    return relation.columns, relation.types, relation.select("columns(*)::varchar").fetchall()


def test_duckdb(command):
    database = duckdb_with_table()
    database.sql("copy t to 'in.parquet'")
    command.sort("in.parquet", "id", "-o", "out.parquet")
    expected = rows_and_types(database.sql("from 'in.parquet' order by id"))
    assert rows_and_types(database.sql("from 'out.parquet'")) == expected
    command.sort("in.parquet", "id desc", "-o", "between.arrow")
    command.sort("between.arrow", "id", "-o", "out.parquet")
    assert rows_and_types(database.sql("from 'out.parquet'")) == expected


@pytest.mark.parametrize("target", ["csv", "jsonl"])
def test_duckdb_text(command, target):
    database = duckdb_with_table()
    names = ["id", *IN_TEXT, "uuid", "far_day", "far_moment", "time_with_zone", "level", "timestamp_ns"]
    names += ["list", "struct", "list_of_structs"] if target == "jsonl" else []
    database.table("t").select(*names).write_parquet("in.parquet")
    expected = database.sql("from 'in.parquet' order by id")
    command.sort("in.parquet", "id", "-o", f"out.{target}")
    types = {name: str(kind) for name, kind in zip(expected.columns, expected.types, strict=True)}
    found = database.sql(f"from read_{target.removesuffix('l')}('out.{target}', columns = {types})")
    assert rows_and_types(found) == rows_and_types(expected)
