//! Answers that other engines have got wrong.

use pagestore_rows::arrow::array::*;
use pagestore_rows::arrow::buffer::NullBuffer;
use pagestore_rows::arrow::compute::{cast, concat};
use pagestore_rows::arrow::datatypes::{DataType, Field, Schema};
use pagestore_rows::{Batches, BufferManager, Error};

use crate::*;

fn on_k(kind: JoinKind) -> Join {
    Join::on([JoinKey::new("k", "k")]).kind(kind)
}

/// The rows in memory. With each row padded beyond the budget's share, the number must be the same.
fn joined(join: &Join, left: &RecordBatch, right: &RecordBatch) -> Vec<Row> {
    let rows = run(Setting::ROOMY, join, left, right);
    let padded = |batch: &RecordBatch| {
        let padding = (0..8).map(|_| {
            ("padding", array(StringArray::from_iter_values((0..batch.num_rows()).map(|_| "p".repeat(12_000)))))
        });
        table(
            batch
                .schema_ref()
                .fields()
                .iter()
                .map(|field| field.name().as_str())
                .zip(batch.columns().iter().cloned())
                .chain(padding),
        )
    };
    assert_eq!(run(Setting::MINIMUM, join, &padded(left), &padded(right)).len(), rows.len());
    rows
}

fn matches(left: ArrayRef, right: ArrayRef) -> Vec<Row> {
    joined(&on_k(JoinKind::Inner), &table([("k", left)]), &table([("k", right)]))
}

#[test]
fn zeros_match_and_keep_their_signs() {
    let floats = array(Float64Array::from(vec![-0.0, 2.5, 0.0, -0.0]));
    let rows = matches(floats.clone(), floats);
    assert_eq!((rows.len(), rows.iter().filter(|row| **row == [(-0.0).into(), 0.0.into()]).count()), (10, 2));
    assert_eq!(
        matches(array(Float32Array::from(vec![f32::NAN, 0.1])), array(Float64Array::from(vec![-f64::NAN, 0.1]))).len(),
        1
    );
}

#[test]
fn nulls_in_a_compound_key_match_only_if_told() {
    let column = |values: [i32; 4], valid: [bool; 4]| {
        array(Int32Array::new(values.to_vec().into(), Some(NullBuffer::from(valid.to_vec()))))
    };
    let input = table([
        ("a", column([4, 77, 4, 4], [true, false, true, true])),
        ("b", column([1, 2, 9, 3], [false, false, true, false])),
    ]);
    let join = Join::on(["a", "b"].map(JoinKey::using));
    assert_eq!(joined(&join, &input, &input), [[4.into(), 9.into()]]);
    assert_eq!(joined(&join.nulls_equal(), &input, &input).len(), 6);
}

#[test]
fn not_in_follows_sql() {
    let keys = |values: &[Option<i64>]| table([("k", array(Int64Array::from(values.to_vec())))]);
    let left = keys(&[Some(10), Some(20), None]);
    let kept = |kind, right: &[Option<i64>]| joined(&on_k(kind), &left, &keys(right)).concat();
    assert_eq!(kept(JoinKind::NotIn, &[Some(20), None]), []);
    assert_eq!(kept(JoinKind::NotIn, &[Some(20)]), [10.into()]);
    assert_eq!(kept(JoinKind::NotIn, &[]), [10.into(), 20.into(), Value::Null]);
    assert_eq!(kept(JoinKind::Anti, &[Some(20), None]), [10.into(), Value::Null]);
}

#[test]
fn one_null_on_the_right_reaches_every_spilled_partition() {
    let (left, even) =
        (integers("k", 0..500_000), array(Int64Array::from_iter_values((0..500_000).map(|key| key * 2))));
    let with_null = concat(&[&even, &new_null_array(&DataType::Int64, 1)]).unwrap();
    for side in [Side::Left, Side::Right] {
        let count = |right: &ArrayRef| {
            let (join, right) = (on_k(JoinKind::NotIn).build_side(side), table([("k", right.clone())]));
            Setting::MINIMUM.run_spilled(|pages| join.run(pages, stream(&left), stream(&right))).len()
        };
        assert_eq!([count(&even), count(&with_null)], [250_000, 0]);
    }
}

#[test]
fn an_empty_side_leaves_the_other() {
    let (left, none) = (integers("k", [3, 4]), integers("k", []));
    for (kind, expected) in [(JoinKind::Left, 2), (JoinKind::Full, 2), (JoinKind::Anti, 2), (JoinKind::Inner, 0)] {
        assert_eq!(joined(&on_k(kind), &left, &none).len(), expected);
        let without_rows = || Batches::from_batches(none.schema(), [none.clone()]);
        assert_eq!(Setting::ROOMY.run(|pages| on_k(kind).run(pages, stream(&left), without_rows())).0.len(), expected);
    }
}

#[test]
fn keys_compare_by_value_across_types() {
    let unsigned = array(UInt64Array::from(vec![5, u64::MAX, (1 << 53) + 1]));
    assert_eq!(matches(unsigned, array(Int64Array::from(vec![5, -1, 1 << 53]))), [[5.into(), 5.into()]]);
    assert_eq!(
        matches(array(UInt8Array::from(vec![255, 7])), array(Int8Array::from(vec![-1, 7]))),
        [[7.into(), 7.into()]]
    );

    let decimals = |values: Vec<i128>, precision, scale| {
        array(Decimal128Array::from(values).with_precision_and_scale(precision, scale).unwrap())
    };
    assert_eq!(matches(decimals(vec![15, 16], 5, 1), decimals(vec![1500, 1601], 9, 3)), [[15.into(), 1500.into()]]);
    assert_eq!(
        matches(decimals(vec![10_i128.pow(37), 2], 38, 0), decimals(vec![2 * 10_i128.pow(37)], 38, 37)).len(),
        1
    );

    let strings = array(StringArray::from(vec!["short", "longer than twelve bytes"]));
    for encoding in ["LargeUtf8", "Utf8View", "Dictionary(Int8, Utf8)"] {
        assert_eq!(matches(strings.clone(), cast(&strings, &encoding.parse().unwrap()).unwrap()).len(), 2);
    }

    let local = array(TimestampMillisecondArray::from(vec![36_000_000, i64::MAX]).with_timezone("+05:00"));
    let utc = array(
        TimestampMicrosecondArray::from(vec![36_000_000_000, 36_000_000_001, i64::MAX.wrapping_mul(1000)])
            .with_timezone("UTC"),
    );
    assert_eq!(matches(local, utc), [[36_000_000.into(), 36_000_000_000.into()]]);
    assert_eq!(matches(array(Date32Array::from(vec![1])), array(Date64Array::from(vec![86_400_000, 1]))).len(), 1);
}

fn schema(names: &[&str], data_type: DataType) -> Schema {
    Schema::new(names.iter().map(|&name| Field::new(name, data_type.clone(), false)).collect::<Vec<_>>())
}

#[test]
fn other_mixes_are_refused_by_name() {
    for other in [DataType::Utf8, DataType::Boolean, DataType::Date32] {
        let error = Join::on([JoinKey::new("a", "b")])
            .output_schema(&schema(&["a"], DataType::Int32), &schema(&["b"], other))
            .unwrap_err();
        assert!(matches!(error, Error::UnsupportedType { .. }) && error.to_string().contains("\"b\""));
    }
}

#[test]
fn no_column_is_lost_to_a_clash() {
    let names = |left: &[&str], right: &[&str]| {
        let output = Join::on([JoinKey::using("id")])
            .output_schema(&schema(left, DataType::Int8), &schema(right, DataType::Int8))
            .unwrap();
        output.fields().iter().map(|field| field.name().as_str()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names(&["id", "v", "v_right"], &["id", "v"]), "id v v_right v_right_right");
    assert_eq!(names(&["id", "v"], &["v", "v_right", "id"]), "id v v_right_right v_right");
}

#[test]
fn a_merged_key_comes_from_whichever_side_has_the_row() {
    let (left, right) = (table([("k", array(Int8Array::from(vec![1, 2])))]), integers("k", [2, 1000]));
    let keys = |kind| run(Setting::ROOMY, &Join::on([JoinKey::using("k")]).kind(kind), &left, &right).concat();
    assert_eq!(keys(JoinKind::Full), [1.into(), 2.into(), 1000.into()]);
    assert_eq!(keys(JoinKind::Right), [2.into(), 1000.into()]);
    assert_eq!(keys(JoinKind::Left), [1.into(), 2.into()]);
}

#[test]
fn a_merged_timestamp_is_the_same_instant_from_either_side() {
    let left = table([("k", array(TimestampSecondArray::from(vec![36_000]).with_timezone("+05:00")))]);
    let right = table([("k", array(TimestampMillisecondArray::from(vec![36_000_000, 500])))]);
    let rows = run(Setting::ROOMY, &Join::on([JoinKey::using("k")]).kind(JoinKind::Full), &left, &right);
    assert_eq!(rows.concat(), [500.into(), 36_000_000.into()]);
}

#[test]
fn a_filtered_semi_join_stops_at_the_first_match() {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    let (same, tried) = (integers("k", std::iter::repeat_n(7, 5000)), Arc::new(AtomicUsize::new(0)));
    let counter = tried.clone();
    let join = on_k(JoinKind::Semi).build_side(Side::Right).filter(["k"], move |pairs| {
        counter.fetch_add(pairs.num_rows(), Relaxed);
        Ok(BooleanArray::from(vec![true; pairs.num_rows()]))
    });
    assert_eq!(Setting::ROOMY.run(|pages| join.run(pages, stream(&same), stream(&same))).0.len(), 5000);
    assert!(tried.load(Relaxed) < 5000 * 5000 / 4);
}

#[test]
fn neighbours_that_match_one_row_share_its_long_text() {
    let texts = ["a text that is not inline", "short", "a text that is not inline either"];
    let keys = [0, 0, 0, 1, 1, 2, 2, 0];
    let right = table([
        ("k", array(Int64Array::from_iter_values(0..3))),
        ("text", array(StringViewArray::from_iter_values(texts))),
    ]);
    let (pages, left) = (BufferManager::builder().memory(64 << 20).build().unwrap(), integers("key", keys));
    let join = Join::on([JoinKey::new("key", "k")]).build_side(Side::Right).select(["text"]);
    let join = pagestore_join::internal::without(join, pagestore_join::internal::Technique::SharedColumns);
    let mut output = join.run(&pages, Batches::from_batch(left), Batches::from_batch(right)).unwrap();
    let batch = output.next().unwrap().unwrap();
    let found = batch.column(0).as_string_view();
    assert_eq!(*found, StringViewArray::from_iter_values(keys.map(|key| texts[key as usize])));
    assert_eq!(found.data_buffers()[0].len(), 2 * texts[0].len() + texts[2].len());
}
