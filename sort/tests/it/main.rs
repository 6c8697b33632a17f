//! The sort against the standard library's.

mod cases;
mod oracle;
mod shapes;
mod spilling;
mod techniques;

use std::cmp::Ordering;

use pagestore_rows::arrow::array::RecordBatch;
use pagestore_sort::{Sort, SortKey};
use pagestore_testkit::{Row, Setting, Value, rows_of, sorted, stream};

fn order<'a>(table: &'a RecordBatch, keys: &'a [SortKey]) -> impl Fn(&Row, &Row) -> Ordering + 'a {
    let columns: Vec<_> = keys.iter().map(|key| table.schema().index_of(key.column()).unwrap()).collect();
    move |a, b| {
        let by_key = keys.iter().zip(&columns).map(|(key, &column)| match (&a[column], &b[column]) {
            (a @ Value::Null, b) | (a, b @ Value::Null) if key.options().nulls_first => b.sql_order(a),
            (a @ Value::Null, b) | (a, b @ Value::Null) => a.sql_order(b),
            (a, b) if key.options().descending => b.sql_order(a),
            (a, b) => a.sql_order(b),
        });
        by_key.into_iter().find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}

fn stably_sorted(table: &RecordBatch, keys: &[SortKey]) -> Vec<Row> {
    let mut rows = rows_of(table);
    rows.sort_by(order(table, keys));
    rows
}

/// Checks that `rows` are the table's, bit for bit, and in order.
fn assert_sorted(rows: Vec<Row>, table: &RecordBatch, keys: &[SortKey]) {
    let (order, schema) = (order(table, keys), table.schema());
    let misplaced = rows.windows(2).find(|pair| order(&pair[0], &pair[1]).is_gt());
    assert!(misplaced.is_none(), "{misplaced:?} by {keys:?} in {schema}");
    assert!(sorted(rows) == sorted(rows_of(table)), "rows changed in a sort by {keys:?} of {schema}");
}

fn check_in_memory(table: &RecordBatch, keys: &[SortKey]) {
    let (rows, stats) = Setting::ROOMY.run(|pages| Sort::by(keys.to_vec()).run(pages, stream(table)));
    assert_eq!(stats.spill_bytes_written, 0);
    assert_sorted(rows, table, keys);
}

fn check_spilled(table: &RecordBatch, keys: &[SortKey]) {
    assert_sorted(Setting::MINIMUM.run_spilled(|pages| Sort::by(keys.to_vec()).run(pages, stream(table))), table, keys);
}

/// Ascending and descending, with NULLs last and first.
fn directions(column: &str) -> [SortKey; 4] {
    let [up, down] = [SortKey::ascending(column), SortKey::descending(column)];
    [up.clone(), down.clone(), up.nulls_first(), down.nulls_first()]
}
