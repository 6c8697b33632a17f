//! Inputs that invite each fast path, and then perhaps leave it.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use pagestore_rows::arrow::array::{ArrayRef, Int64Array, StringViewArray, UInt32Array};
use pagestore_rows::arrow::compute::cast;
use pagestore_rows::arrow::datatypes::DataType;
use pagestore_rows::pagestore::PAGE_SIZE;
use pagestore_rows::{Batches, BufferManager, Discard, Driver, Facts};
use pagestore_sort::internal::{Technique, without};
use pagestore_testkit::{all_types, even_stream, random_table, sifted_stream, table};

use crate::*;

const ROWS: usize = 30_000;
const SIZES: [&str; 4] = ["small", "", "large", "larger than any other"];

fn numbers(values: impl Iterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

/// A column for each kind of code, with NULLs. In the row `odd`, each has a value that fits no code.
fn codable(random: &mut Rng, odd: usize) -> RecordBatch {
    let mut strings = |usual: fn(&mut Rng) -> String| -> ArrayRef {
        let value =
            |row| (random.u8(..9) > 0 || row == odd).then(|| if row == odd { "m".repeat(70) } else { usual(random) });
        Arc::new((0..ROWS).map(value).collect::<StringViewArray>())
    };
    let listed = strings(|random| SIZES[random.usize(..4)].into());
    let label = strings(|random| format!("id-{:05}", random.u32(..900)));
    let short = strings(|random| ["", "\0", "a", "a\0", "é", "éé", "a\x7Fé", "zzzz"][random.usize(..8)].into());
    let url =
        strings(|random| format!("https://example.org/{:x}/{}", random.u16(..), "x".repeat(random.usize(11..13))));
    let days =
        (0..ROWS).map(|row| (random.u8(..9) > 0).then(|| if row == odd { 1 << 40 } else { random.i64(-100..154) }));
    let day = Arc::new(days.collect::<Int64Array>()) as ArrayRef;
    let price = cast(&day, &DataType::Decimal128(30, 0)).unwrap();
    table([("day", day), ("price", price), ("listed", listed), ("label", label), ("short", short), ("url", url)])
}

fn with_facts(table: &RecordBatch) -> Batches {
    even_stream(table).with_facts(|column| match column {
        0 | 1 => Facts::default().with_range(-100..=154),
        2 => Facts::default().with_strings(SIZES),
        _ => Facts::default(),
    })
}

#[test]
fn codes_keep_the_order_and_a_misfit_costs_only_time() {
    let mut random = Rng::with_seed(1);
    for (odd, setting) in [(usize::MAX, Setting::ROOMY), (ROWS / 2, Setting::MINIMUM), (ROWS - 1, Setting::TIGHT)] {
        let table = codable(&mut random, odd);
        for (column, field) in table.schema().fields().iter().enumerate() {
            for direction in if odd == usize::MAX { 0..4 } else { column % 4..column % 4 + 1 } {
                let keys = [directions(field.name())[direction].clone()];
                let rows = setting.run(|pages| Sort::by(keys.clone()).stable().run(pages, with_facts(&table))).0;
                assert!(rows == stably_sorted(&table, &keys), "{keys:?} with a misfit in row {odd}");
            }
        }
    }
}

#[test]
fn narrow_rows_take_less_than_half() {
    let table = codable(&mut Rng::with_seed(2), usize::MAX);
    let table = pagestore_rows::arrow::compute::concat_batches(&table.schema(), [&table; 4]).unwrap();
    let spilled = |sort: Sort| Setting::MINIMUM.run(|pages| sort.run(pages, with_facts(&table))).1.spill_bytes_written;
    let (narrow, wide) = (spilled(Sort::by(["label"])), spilled(without(Sort::by(["label"]), Technique::NarrowRows)));
    assert!(narrow > 0 && 2 * narrow < wide, "{narrow} and {wide}");
}

#[test]
fn the_upper_half_of_an_unsigned_type_stays_above_the_lower() {
    let keys: ArrayRef = Arc::new(UInt32Array::from_iter_values((0..ROWS as u32).map(|row| (row % 9).wrapping_sub(4))));
    let table =
        table([("k", keys), ("x", numbers((0..ROWS as i64).map(|row| row % 5))), ("y", numbers(0..ROWS as i64))]);
    let rows = Setting::ROOMY.run(|pages| Sort::by(["k"]).run(pages, Batches::from_batch(table.clone()))).0;
    assert_sorted(rows, &table, &[SortKey::ascending("k")]);
}

#[test]
fn input_in_order_spills_once_where_its_range_is_known() {
    const ROWS: i64 = 600_000;
    let mut random = Rng::with_seed(3);
    let mut category = || numbers((0..ROWS).map(|_| random.i64(0..5) << 50));
    let shapes = [
        (numbers((0..ROWS).map(|_| 0)), numbers((0..ROWS).map(|row| row << 30))),
        (numbers((0..ROWS).map(|_| 0)), numbers((0..ROWS).map(|row| (row * 7919 % 50 - row) << 30))),
        (category(), numbers((0..ROWS).map(|row| row << 30))),
        (category(), numbers((0..ROWS).map(|row| -row << 30))),
    ];
    for (category, time) in shapes {
        let (table, keys) =
            (table([("category", category), ("time", time)]), ["category", "time"].map(SortKey::ascending));
        let setting = Setting { budget: Some(10 << 20), threads: 2 };
        let (rows, stats) = setting.run(|pages| Sort::by(keys.clone()).run(pages, Batches::from_batch(table.clone())));
        assert!((1..=16 * ROWS as u64).contains(&stats.spill_bytes_written), "{stats:?}");
        assert_sorted(rows, &table, &keys);
    }
}

#[test]
fn a_threshold_drops_no_row_of_the_top() {
    let mut random = Rng::with_seed(4);
    let types = all_types().into_iter().filter(|data_type| data_type.is_primitive() || data_type.is_string());
    for (number, data_type) in types.enumerate() {
        let table = random_table(&mut random, 24_000, &[(data_type, [5, 20_000][number % 2]), (DataType::Int32, 9000)]);
        let keys = [directions("c0")[number / 2 % 4].clone(), SortKey::ascending("c1")];
        let (keys, limit) = (&keys[..1 + usize::from(number % 3 == 0)], [10, 3000][number / 3 % 2]);
        let job = |pages: &_| Sort::by(keys.to_vec()).limit(limit).run(pages, sifted_stream(&table));
        let (rows, expected) = (Setting { threads: 1, ..Setting::ROOMY }.run(job).0, stably_sorted(&table, keys));
        assert!(
            rows.len() == limit && rows.iter().zip(&expected).all(|(a, b)| order(&table, keys)(a, b).is_eq()),
            "{keys:?} in {}",
            table.schema()
        );
    }
}

#[test]
fn a_threshold_reaches_the_source() {
    let mut random = Rng::with_seed(5);
    let (table, count) = (table([("k", numbers((0..400_000).map(|_| random.i64(..))))]), Arc::new(AtomicU64::new(0)));
    Setting::ROOMY.run(|pages| Sort::by(["k"]).limit(10).run(pages, sifted_stream(&table).counted(count.clone())));
    assert!(count.load(Relaxed) < 50_000, "{count:?}");
}

#[test]
fn the_managers_lock_is_taken_less_than_once_for_each_page() {
    let rows = 8_000_000;
    let mut random = Rng::with_seed(6);
    let table = table([("k", numbers((0..rows).map(|_| random.i64(..))))]);
    let pages = BufferManager::builder().memory(1 << 30).build().unwrap();
    Sort::by(["k"]).run(&pages, Batches::from_batch(table)).unwrap().drain(&Driver::new(2), &mut Discard).unwrap();
    let page_count = (8 * rows / PAGE_SIZE) as u64;
    assert!(pages.stats().locks_taken < page_count, "{:?} for {page_count} pages", pages.stats());
}

#[test]
fn a_merge_keeps_its_threads_from_window_to_window() {
    let mut random = Rng::with_seed(7);
    let table = table([("k", numbers((0..3_000_000).map(|_| random.i64(..))))]);
    let (pages, threads) =
        (BufferManager::builder().memory(10 << 20).build().unwrap(), Arc::new(Mutex::new(HashSet::new())));
    let (sorted, seen) = (Sort::by(["k"]).most_buckets(1).run(&pages, even_stream(&table)).unwrap(), threads.clone());
    let watched = sorted.map_batches(table.schema(), move |batch| {
        seen.lock().unwrap().insert(std::thread::current().id());
        Ok(batch)
    });
    watched.drain(&Driver::new(2), &mut Discard).unwrap();
    assert!(pages.stats().spill_bytes_written > 0 && threads.lock().unwrap().len() <= 2);
}
