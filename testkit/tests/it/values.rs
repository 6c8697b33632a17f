//! Values that are awkward for every operator.

use fastrand::Rng;
use pagestore_aggregate::AggregateStrategy;
use pagestore_join::Side;
use pagestore_rows::arrow::array::{Array, ArrayData, DictionaryArray, Int8Array, ListArray, StructArray};
use pagestore_rows::arrow::buffer::OffsetBuffer;
use pagestore_rows::arrow::datatypes::{DataType, Field, Schema};
use pagestore_testkit::{all_types, random_table};

use crate::*;

/// Each operator, in a form that returns every row of `input` if its first column is unique.
fn identities(pages: &BufferManager, input: impl Fn() -> Batches, operator: Operator) -> Result<Batches> {
    let schema = input().schema();
    let (key, others) = (schema.field(0).name(), &schema.fields()[1..]);
    match operator {
        Operator::Sort => Sort::by([SortKey::ascending(key)]).run(pages, input()),
        Operator::Aggregate => Aggregate::by([key.as_str()])
            .compute(others.iter().map(|field| Function::max(field.name())))
            .run(pages, input()),
        Operator::Join => {
            let join = Join::on([JoinKey::using(key)]).nulls_equal().build_side(Side::Left);
            join.select(schema.fields().iter().map(|field| field.name())).run(pages, input(), input())
        }
    }
}

fn assert_intact(setting: Setting, batches: &[RecordBatch]) {
    let expected = sorted(batches.iter().flat_map(rows_of).collect());
    for operator in OPERATORS {
        let input = || Batches::from_batches(batches[0].schema(), batches.to_vec());
        let (rows, _) = setting.run(|pages| identities(pages, input, operator));
        assert!(sorted(rows) == expected, "{operator:?} changed {}", batches[0].schema());
    }
}

fn numbered(first: i64, values: ArrayRef) -> RecordBatch {
    table([
        ("k", Arc::new(Int64Array::from_iter_values(first..first + values.len() as i64)) as ArrayRef),
        ("v", values),
    ])
}

fn strings(values: impl IntoIterator<Item = String>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

#[test]
fn old_bytes_of_a_frame_never_reach_the_output() {
    const SECRET: u8 = 0xA5;
    fn leaks(data: &ArrayData) -> bool {
        let mut buffers = data.buffers().iter().chain(data.nulls().map(|nulls| nulls.buffer()));
        buffers.any(|buffer| buffer.windows(4).any(|bytes| bytes == [SECRET; 4])) || data.child_data().iter().any(leaks)
    }
    let columns: Vec<_> = all_types().into_iter().map(|data_type| (data_type, 40)).collect();
    let values = random_table(&mut Rng::with_seed(5), 500, &columns);
    // With a unique key no row is repeated, which could put four equal bytes side by side.
    let key = ("k".to_owned(), Arc::new(Int64Array::from_iter_values(0..500)) as ArrayRef);
    let named = values.schema_ref().fields().iter().map(|field| field.name().clone()).zip(values.columns().to_vec());
    let input = RecordBatch::try_from_iter(std::iter::once(key).chain(named)).unwrap();
    assert!(!input.columns().iter().any(|column| leaks(&column.to_data())));
    for operator in OPERATORS {
        let pages = in_memory(16 * MIB).0.build().unwrap();
        let mut frames: Vec<_> = std::iter::from_fn(|| pages.allocate().ok()).collect();
        frames.iter_mut().for_each(|page| page.fill(SECRET));
        drop(frames);
        for batch in identities(&pages, || stream(&input), operator).unwrap() {
            assert!(!batch.unwrap().columns().iter().any(|column| leaks(&column.to_data())), "{operator:?}");
        }
    }
}

#[test]
fn long_values_are_intact_on_any_number_of_threads() {
    let long = |row: usize| format!("{row}{}", "x".repeat(if row < 14 { 5 * MIB } else { 32_685 + row }));
    let batches: Vec<_> =
        (0..115).map(|row| table([("k", strings([long(row)])), ("v", strings([long(114 - row)]))])).collect();
    assert_intact(Setting { budget: Some(64 * MIB), threads: 16 }, &batches);
}

#[test]
fn a_value_larger_than_the_budget_names_a_budget_that_works() {
    let batches = [0, 1].map(|row| numbered(row, strings(["x".repeat(9 * MIB)])));
    for operator in OPERATORS {
        let job =
            |pages: &_| identities(pages, || Batches::from_batches(batches[0].schema(), batches.clone()), operator);
        let Err(Error::Memory(pagestore_rows::pagestore::Error::BudgetTooSmall { needed, .. })) =
            Setting { budget: Some(8 * MIB), threads: 2 }.try_run(job)
        else {
            panic!("{operator:?} was not refused")
        };
        assert_eq!(Setting { budget: Some(needed), threads: 2 }.run(job).0.len(), 2);
    }
}

#[test]
fn two_long_values_of_one_group_meet() {
    for lengths in (200..700).step_by(50).map(|first| [first << 10, 250 << 10]) {
        let keys: ArrayRef = Arc::new(Int64Array::from(vec![1, 1]));
        let input = table([("k", keys), ("v", strings(lengths.map(|len| "x".repeat(len))))]);
        let grouping = Aggregate::by(["k"]).compute([Function::max("v")]).strategy(AggregateStrategy::PartitionFirst);
        let (rows, _) = Setting { budget: Some(4 * MIB), threads: 1 }.run(|pages| grouping.run(pages, stream(&input)));
        assert!(rows == [vec![1_i64.into(), "x".repeat(lengths[0].max(lengths[1])).as_str().into()]]);
    }
}

#[test]
fn small_dictionaries_inside_nested_values_do_not_overflow() {
    let dictionary = |batch: i64| -> ArrayRef {
        Arc::new(DictionaryArray::new(
            Int8Array::from_iter_values(0..90),
            strings((0..90).map(|at| format!("{batch}/{at}"))),
        ))
    };
    let field = Arc::new(Field::new("item", dictionary(0).data_type().clone(), true));
    let as_struct = |values| Arc::new(StructArray::from(vec![(field.clone(), values)])) as ArrayRef;
    let as_list =
        |values| Arc::new(ListArray::new(field.clone(), OffsetBuffer::from_lengths([45; 2]), values, None)) as ArrayRef;
    assert_intact(Setting::ROOMY, &[0, 1, 2].map(|batch| numbered(100 * batch, as_struct(dictionary(batch)))));
    assert_intact(Setting::ROOMY, &[0, 1, 2].map(|batch| numbered(100 * batch, as_list(dictionary(batch)))));
}

#[test]
fn a_dictionary_without_null_keys_may_hold_a_null() {
    let values =
        DictionaryArray::new(Int8Array::from(vec![0, 1, 0]), Arc::new(StringArray::from(vec![None, Some("a")])));
    let batch = numbered(0, Arc::new(values));
    let fields: Vec<_> = batch.schema().fields().iter().map(|field| (**field).clone().with_nullable(false)).collect();
    assert_intact(
        Setting::ROOMY,
        &[RecordBatch::try_new(Arc::new(Schema::new(fields)), batch.columns().to_vec()).unwrap()],
    );
}

#[test]
fn input_past_a_limit_is_refused_before_it_is_read() {
    let nested = |levels| (0..levels).fold(DataType::Int8, |inner, _| DataType::new_list(inner, true));
    let refusal = |types: Vec<DataType>| {
        let fields: Vec<_> =
            types.into_iter().zip(0..).map(|(kind, at)| Field::new(format!("c{at}"), kind, true)).collect();
        let input = || Batches::from_batches(Arc::new(Schema::new(fields.clone())), []);
        let pages = in_memory(64 * MIB).0.build().unwrap();
        OPERATORS.map(|operator| identities(&pages, input, operator).err().map(|error| error.to_string()))
    };
    assert_eq!(refusal(vec![nested(64)]), [None, None, None]);
    assert_eq!(refusal(vec![DataType::Utf8; 2000]), [None, None, None]);
    assert!(refusal(vec![nested(65)]).iter().all(|error| error.as_ref().unwrap().contains("more than 64 deep")));
    assert!(refusal(vec![DataType::Utf8; 2100]).iter().all(|error| error.as_ref().unwrap().contains("fewer columns")));
}
