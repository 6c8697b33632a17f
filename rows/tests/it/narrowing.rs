//! Codes give their values back, and only equal values share one.

use std::collections::HashMap;
use std::sync::Arc;

use fastrand::Rng;
use pagestore_rows::arrow::array::{ArrayRef, BooleanArray, Int64Array, StringViewArray};
use pagestore_rows::arrow::compute::{filter, not};
use pagestore_rows::{Batches, Facts, Narrowing, Role};
use pagestore_testkit::{Row, rows_of, table};

fn rows(column: &ArrayRef) -> Vec<Row> {
    rows_of(&table([("x", column.clone())]))
}

/// The bytes of a code that is chosen for `sample`, and which of `others` are misfits. All else must come back.
fn narrowed(sample: impl Iterator<Item = String>, others: &[&str]) -> (Option<usize>, Vec<String>) {
    let strings: Vec<_> = sample.map(Some).chain([None]).collect();
    let all = strings.iter().map(Option::as_deref).chain(others.iter().copied().map(Some));
    let all: ArrayRef = Arc::new(all.collect::<StringViewArray>());
    let fields = table([("x", all.clone())]).schema().fields().clone();
    let narrowing = Narrowing::new(&fields, &[Role::GroupKey], &[], &[all.slice(0, strings.len())]);
    let narrowed = narrowing.encode(std::slice::from_ref(&all)).unwrap();
    let misfits = narrowed.misfits.unwrap_or_else(|| BooleanArray::from(vec![false; all.len()]));
    let [values, codes] = [&all, &narrowed.columns[0]].map(|array| filter(array, &not(&misfits).unwrap()).unwrap());
    assert_eq!(rows(&narrowing.decode(0, &codes).unwrap()), rows(&values));
    let mut known = HashMap::new();
    assert!(
        rows(&values)
            .into_iter()
            .zip(rows(&codes))
            .all(|(value, code)| *known.entry(value).or_insert(code.clone()) == code)
    );

    let bytes = codes.to_data().buffers()[0].len() / codes.len();
    let misfits = misfits.values().set_indices().map(|row| others[row - strings.len()].into());
    (narrowing.is_narrow(0).then_some(bytes), misfits.collect())
}

fn numbers() -> impl Iterator<Item = u32> {
    let mut random = Rng::with_seed(1);
    (0..3000).map(move |_| random.u32(..100_000_000) / 10_u32.pow(random.u32(..8)))
}

#[test]
fn a_label_is_its_number_only_if_it_is_spelled_like_the_others() {
    let odd = ["id", "id07", "id00", "id1x", "id:", "id/", "ID1", "i", "", "id100000000", "id1\0"];
    let others = [&odd[..], &["id0", "id99999999"]].concat();
    assert_eq!(
        narrowed(numbers().map(|number| format!("id{number}")), &others),
        (Some(4), odd.map(String::from).into())
    );
    let padded = numbers().map(|number| format!("Customer#{number:09}"));
    let (bytes, misfits) = narrowed(padded, &["Customer#1", "Customer#000000000", "Customer#100000000"]);
    assert_eq!((bytes, misfits), (Some(4), vec!["Customer#1".into(), "Customer#100000000".into()]));
    let (bytes, misfits) = narrowed(numbers().map(|number| format!("{number:03}")), &["000", "12", "0123"]);
    assert_eq!((bytes, misfits), (Some(4), vec!["12".into(), "0123".into()]));
}

#[test]
fn short_tails_are_padded() {
    let (bytes, misfits) =
        narrowed(numbers().map(|number| format!("{number:x}")), &["", "\0", "é語", "12345678", "123456789"]);
    assert_eq!((bytes, misfits), (Some(8), vec!["123456789".into()]));
    let urls = numbers().map(|number| format!("https://example.org/é/{number}/{number}/é"));
    let (bytes, misfits) = narrowed(urls, &["https://example.org/é/", "https://example.org/è/1", "https"]);
    assert_eq!((bytes, misfits), (Some(24), vec!["https://example.org/è/1".into(), "https".into()]));
    assert_eq!(narrowed(numbers().map(|number| format!("{number:x}{:40}", "")), &["x"]), (None, vec![]));
}

#[test]
fn a_full_vocabulary_keeps_its_codes() {
    let others: Vec<_> = (0..300).map(|number| format!("new {number}")).collect();
    let sample = numbers().map(|number| ["north", "south and a little west"][number as usize % 2].into());
    let (bytes, misfits) = narrowed(sample, &others.iter().map(String::as_str).chain(["north"]).collect::<Vec<_>>());
    assert_eq!((bytes, &misfits[..]), (Some(1), &others[253..]));
}

#[test]
fn a_table_knows_its_range_also_behind_a_map() {
    let batch = |values: [Option<i64>; 2]| table([("x", Arc::new(Int64Array::from_iter(values)) as ArrayRef)]);
    let batches = vec![batch([Some(7), None]), batch([None, None]), batch([None, Some(-3)])];
    let schema = batches[0].schema();
    let kept = Batches::from_table(schema.clone(), batches).counted(Arc::default());
    assert_eq!(kept.facts(0), Facts::default().with_range(-3..=7));
    assert_eq!(kept.map_batches(schema, Ok).facts(0), Facts::default());
}
