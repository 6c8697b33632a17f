//! States that grow, and groups that meet again after a spill.

use pagestore_aggregate::internal::with_hasher;
use pagestore_rows::Batches;
use pagestore_rows::arrow::array::{Int64Array, StringArray};
use pagestore_rows::hash::Hasher;

use crate::*;

#[test]
fn colliding_keys_stay_apart_and_equal_keys_meet() {
    let keys = 40_000;
    let input = table([(
        "k",
        array(StringArray::from_iter_values((0..4 * keys).map(|row| format!("key number {:>20}", row % keys)))),
    )]);
    let rows =
        run_spilled(&with_hasher(Aggregate::by(["k"]).compute([Function::count_rows()]), Hasher::colliding()), &input);
    assert!(rows.len() == keys && rows.iter().all(|row| row[1] == 4.into()));
}

#[test]
fn strings_that_keep_growing_spill() {
    for (groups, rounds) in [(4000, 8), (20, 60)] {
        let batch = move |round: usize| {
            let text = "x".repeat(round * 2048 / 8);
            table([
                ("k", array(Int64Array::from_iter_values(0..groups))),
                ("text", array(StringArray::from_iter_values((0..groups).map(|_| &text)))),
            ])
        };
        let aggregate = Aggregate::by(["k"]).compute([Function::max("text")]);
        let rows = Setting::MINIMUM.run_spilled(|pages| {
            aggregate.run(pages, Batches::from_batches(batch(1).schema(), (1..=rounds * 2).map(batch)))
        });
        assert!(sorted(rows) == rows_of(&batch(rounds * 2)));
    }
}

#[test]
fn one_group_has_more_values_than_the_budget_holds() {
    let count = 700_001;
    let input = table([("x", array(Int64Array::from_iter_values((0..count).map(|row| row * 7919 % count))))]);
    let aggregate = Aggregate::all().compute([Function::median("x"), Function::count_distinct("x")]);
    assert_eq!(run_spilled(&aggregate, &input), [[350_000.0.into(), count.into()]]);
}

#[test]
fn long_values_are_keys() {
    let lengths = || (32_700..=32_800).cycle().take(909).chain([5 << 20; 2]);
    let input = table([("k", array(StringArray::from_iter_values(lengths().map(|len| "k".repeat(len)))))]);
    let aggregate = Aggregate::by(["k"]).compute([Function::count_rows()]).strategy(AggregateStrategy::PartitionFirst);
    let rows = sorted(
        Setting { budget: Some(36 << 20), threads: 2 }.run_spilled(|pages| aggregate.run(pages, stream(&input))),
    );
    let expected = (32_700..=32_800).map(|len| (len, 9)).chain([(5 << 20, 2)]);
    assert!(rows.into_iter().eq(expected.map(|(len, count)| vec![Value::from(&*"k".repeat(len)), count.into()])));
}

#[test]
fn many_rows_for_each_group_are_collapsed_rather_than_spilled() {
    let input = table([(
        "k",
        array(Int64Array::from_iter_values((0..4_000_000).map(|row: i64| (row * row / 7 + row) % 100_003 * 1000))),
    )]);
    let aggregate = Aggregate::by(["k"]).compute([Function::count_rows()]);
    let (_, stats) = Setting { budget: Some(32 << 20), threads: 1 }.run(|pages| aggregate.run(pages, stream(&input)));
    assert_eq!(stats.spill_bytes_written, 0);
}

#[test]
fn many_distinct_counts_spill_in_proportion_to_their_number() {
    let (rows, columns) = (20_000, 48);
    let names: Vec<_> = (0..columns).map(|column| format!("c{column}")).collect();
    let values = |column: i64| array(Int64Array::from_iter_values((0..rows).map(|row| (row / 2) << 40 | column)));
    let input = table(names.iter().map(String::as_str).zip((0..columns).map(values)));
    let aggregate = Aggregate::all().compute(names.iter().map(Function::count_distinct));
    let (counts, stats) =
        Setting { budget: Some(8 << 20), threads: 1 }.run(|pages| aggregate.run(pages, stream(&input)));
    assert_eq!(counts, [vec![Value::from(rows / 2); columns as usize]]);
    let input_bytes = (8 * rows * columns) as u64;
    assert!((1..3 * input_bytes).contains(&stats.spill_bytes_written), "{stats:?}");
}
