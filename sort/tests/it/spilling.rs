//! How much a sort holds and writes.

use std::sync::Arc;

use fastrand::Rng;
use pagestore_rows::arrow::array::{ArrayRef, Int64Array, StringArray};
use pagestore_rows::arrow::datatypes::DataType;
use pagestore_rows::pagestore::{self, Stats};
use pagestore_rows::{BufferManager, Discard, Driver, Error};
use pagestore_sort::SortStrategy;
use pagestore_testkit::{minimum_budget, random_table, table};

use crate::*;

const MIB: usize = 1 << 20;

fn stats_of(sort: &Sort, budget: usize, input_bytes: usize) -> Stats {
    let mut random = Rng::with_seed(1);
    let input = table([(
        "k",
        Arc::new(Int64Array::from_iter_values((0..input_bytes / 8).map(|_| random.i64(..)))) as ArrayRef,
    )]);
    let pages = BufferManager::builder().memory(budget).build().unwrap();
    sort.run(&pages, stream(&input).with_row_count_hint(input.num_rows() as u64))
        .unwrap()
        .drain(&Driver::new(1), &mut Discard)
        .unwrap();
    pages.stats()
}

#[test]
fn input_a_little_over_the_budget_spills_a_little() {
    let written = stats_of(&Sort::by([SortKey::ascending("k")]), 64 * MIB, 70 * MIB).spill_bytes_written as usize;
    // The excess, and room for the worker and the pages in transit.
    assert!((6 * MIB..=16 * MIB).contains(&written), "{written}");
}

#[test]
fn more_runs_than_the_fan_in_take_more_passes() {
    let sort = Sort::by([SortKey::ascending("k")]).most_buckets(1);
    let passes = |sort: &Sort, budget| stats_of(sort, budget, 24 * MIB).spill_bytes_written as f64 / (24 * MIB) as f64;
    let (roomy, k_way, cascade) = (
        passes(&sort, 12 * MIB),
        passes(&sort, 3 * MIB),
        passes(&sort.clone().strategy(SortStrategy::Cascade), 3 * MIB),
    );
    assert!(roomy < 1.05 && k_way > 1.2 && cascade > k_way + 1.0, "{roomy}, {k_way}, {cascade}");
}

#[test]
fn a_limit_holds_few_rows() {
    assert!(stats_of(&Sort::by([SortKey::descending("k")]).limit(1000), 256 * MIB, 32 * MIB).peak_pool_bytes < MIB);
}

#[test]
fn more_memory_never_fails() {
    let input = random_table(&mut Rng::with_seed(2), 100_000, &[(DataType::Utf8, 30_000), (DataType::Int64, 100_000)]);
    let keys = [SortKey::ascending("c0")];
    let job = |pages: &BufferManager| Sort::by(keys.clone()).stable().run(pages, stream(&input));
    let expected = stably_sorted(&input, &keys);
    for (step, threads) in (0..14).zip([1, 2, 16, 128].into_iter().cycle()) {
        let setting = Setting { budget: Some(minimum_budget(job) + step * step * 111_111), threads };
        assert!(setting.run(job).0 == expected, "{setting:?}");
    }
}

#[test]
fn long_values_are_keys_and_payload() {
    let lengths = || (32_700..=32_800).rev().chain([5 * MIB, 3, 5 * MIB + 1]).cycle().take(312);
    let column =
        |letter: &str| Arc::new(StringArray::from_iter_values(lengths().map(|len| letter.repeat(len)))) as ArrayRef;
    let (input, keys) = (table([("k", column("k")), ("payload", column("p"))]), [SortKey::ascending("k")]);
    let job = |pages: &BufferManager| Sort::by(keys.clone()).run(pages, stream(&input));
    let mut budget = 4 * MIB;
    loop {
        match (Setting { budget: Some(budget), threads: 2 }).try_run(job) {
            Err(Error::Memory(pagestore::Error::BudgetTooSmall { needed, .. })) if budget == 4 * MIB => budget = needed,
            outcome => {
                let (rows, stats) = outcome.unwrap();
                assert!(budget > 4 * MIB && stats.spill_bytes_read > 0);
                return assert_sorted(rows, &input, &keys);
            }
        }
    }
}
