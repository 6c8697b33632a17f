//! Joins, groups and sorts on one budget, from a Parquet file and a CSV file to a result in memory.
//!
//! `cargo run --release --example pipeline`

use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use pagestore_aggregate::{Aggregate, Function};
use pagestore_files::{Input, Output};
use pagestore_join::Join;
use pagestore_rows::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use pagestore_rows::arrow::datatypes::Int64Type;
use pagestore_rows::{Batches, BufferManager, Driver};
use pagestore_sort::{Sort, SortKey};

const CUSTOMERS: i64 = 1_000_000;

fn main() -> Result<(), Box<dyn Error>> {
    let pages = BufferManager::builder().memory(32 << 20).build()?;
    let folder = tempfile::tempdir()?;
    let (orders, customers) = (folder.path().join("orders.parquet"), folder.path().join("customers.csv"));
    write_tables(&pages, &orders, &customers)?;

    // Each step takes its minimum from the budget, and none runs yet.
    let orders = Input::file(orders).open()?.read(&pages)?;
    let customers = Input::file(customers).open()?.read(&pages)?;
    let sales = Join::on(["customer"]).run(&pages, orders, customers)?;
    let totals = Aggregate::by(["town"]).compute([Function::sum("price").named("total")]).run(&pages, sales)?;
    let best = Sort::by([SortKey::descending("total")]).limit(3).run(&pages, totals)?;

    let best = best.concat()?;
    let [towns, totals] = ["town", "total"].map(|name| best[name].as_primitive::<Int64Type>().values());
    assert_eq!((&towns[..], &totals[..]), (&[999, 998, 997][..], &[1_998_000, 1_996_000, 1_994_000][..]));
    assert!(pages.stats().spill_bytes_written > 0);
    println!("The best towns are {:?}. {} MiB were spilled.", &towns[..], pages.stats().spill_bytes_written >> 20);
    Ok(())
}

/// Each customer lives in one of 1,000 towns, and orders twice at a price that is the town's number.
fn write_tables(pages: &BufferManager, orders: &Path, customers: &Path) -> Result<(), Box<dyn Error>> {
    let column = |modulus| Arc::new(Int64Array::from_iter_values((0..2 * CUSTOMERS).map(|row| row % modulus)));
    let table = RecordBatch::try_from_iter([("customer", column(CUSTOMERS) as ArrayRef), ("price", column(1000))])?;
    Output::file(orders).open(pages, table.schema())?.write(&Driver::default(), Batches::from_batch(table))?;

    let mut text = String::from("customer,town\n");
    (0..CUSTOMERS).try_for_each(|customer| writeln!(text, "{customer},{}", customer % 1000))?;
    Ok(std::fs::write(customers, text)?)
}
