"""Each operator against DuckDB, in memory and spilled."""

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pagestore

JOBS = {
    "sort": (
        lambda pages, sales, _: pages.sort(sales, by=["price desc nulls first", "id"]),
        "from sales order by price desc nulls first, id",
    ),
    "first of each group": (
        lambda pages, sales, _: pages.sort(sales, by="id desc", per="note", limit=2),
        "from sales qualify row_number() over (partition by note order by id desc) <= 2",
    ),
    "aggregate": (
        lambda pages, sales, _: pages.aggregate(sales, by="note", agg=["sum(price) as total", "count(*) as n"]),
        "select note, sum(price)::bigint as total, count(*) as n from sales group by note",
    ),
    "join": (
        lambda pages, sales, shops: pages.join(sales, shops, on="shop = number", how="full", build="left"),
        "from sales full join shops on shop = number",
    ),
    "window": (
        lambda pages, sales, _: pages.window(sales, per="shop", by="id", compute="lag(note) as before"),
        "select *, lag(note) over (partition by shop order by id) as before from sales",
    ),
    "chain": (
        lambda pages, sales, shops: pages.aggregate(
            pages.join(shops, sales, on="number = shop", select="name, note", build="right"),
            by="name",
            agg="max(note) as last",
        ),
        "select name, max(note) as last from sales join shops on shop = number group by name",
    ),
}


def in_any_order(table):
    return table.sort_by([(name, "ascending") for name in table.column_names]).to_pydict()


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize("source", ["table", "file", "stream"])
@pytest.mark.parametrize("spills", [False, True])
def test_answers_are_duckdbs(name, source, spills, sales, shops):
    job, sql = JOBS[name]
    expected = duckdb.sql(sql).to_arrow_table()
    if source == "file":
        pq.write_table(sales, "sales.parquet", row_group_size=50_000)
    given = {"table": sales, "file": "sales.parquet", "stream": sales.to_reader(10_000)}[source]
    pages = pagestore.BufferManager(memory="10MiB" if spills else "1GiB", threads=2)

    actual = pa.table(job(pages, given, shops))

    actual.validate(full=True)
    assert actual.schema.types == expected.schema.types
    assert in_any_order(actual) == in_any_order(expected)
    assert name != "sort" or actual["id"] == expected["id"]
    assert (pages.stats().spill_bytes_written > 0) == spills
    assert pages.stats().peak_bytes <= pages.stats().budget_bytes


def test_an_estimate_of_tables_has_intervals_and_ends_exact(pages, sales, shops):
    [(exact,)] = duckdb.sql("select sum(price) from sales join shops on shop = number").fetchall()
    estimate = pages.estimate(sales, shops, on="shop = number", agg="sum(price) as total")
    reports = [pa.table(report).to_pylist()[0] for report in estimate.batches()]
    early = [report for report in reports[:-1] if report["low"] is not None]
    assert len(early) > 10 and sum(report["low"] <= exact <= report["high"] for report in early) > len(early) / 2
    assert reports[-1]["low"] == reports[-1]["high"] == exact


def test_an_estimate_stops_early_and_warns_of_a_stream(pages, sales, shops):
    last = pa.table(pages.estimate(sales, shops, "shop = number", "count(*)", within="5%")).to_pylist()[-1]
    assert last["fraction_read"] < 0.9 and last["high"] - last["low"] <= 0.1 * last["estimate"]
    with pytest.warns(pagestore.InputWarning, match="a stream cannot be read in a random order") as caught:
        pages.estimate(sales.to_reader(), shops, "shop = number", "count(*)")
    assert caught[0].filename == __file__


def test_a_row_of_totals_is_not_added_up_by_a_later_call(pages, tmp_path):
    path = tmp_path / "totals.csv"
    path.write_text("k,v\na,1\nb,2\nTotal,3\n")
    with pytest.warns(pagestore.InputWarning, match="looks like totals"):
        twice_sorted = pages.sort(pages.sort(path, by="v"), by="k")
    with pytest.raises(pagestore.Error, match="looks like totals.*skip_last"):
        pages.aggregate(twice_sorted, agg="sum(v)").collect()
    for lines, total in [(1, 3), (0, 6)]:
        result = pages.aggregate(pages.sort(path, by="v", skip_last=lines), agg="sum(v) as s")
        assert pa.table(result)["s"].to_pylist() == [total]


def test_a_result_of_another_manager_keeps_to_that_budget(pages, tight, sales):
    first = tight.sort(sales, by="id")
    top = pages.sort(first, by="id desc", limit=2, select="id")
    assert tight.stats().spill_bytes_written == 0
    assert pa.table(top)["id"].to_pylist() == [399_999, 399_998]
    assert tight.stats().spill_bytes_written > 0 and pages.stats().spill_bytes_written == 0
