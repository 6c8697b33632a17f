//! Answers that other engines have got wrong.

use pagestore_rows::arrow::array::*;
use pagestore_rows::arrow::buffer::NullBuffer;
use pagestore_rows::arrow::datatypes::{DataType, Field, Schema, i256};
use pagestore_rows::{Batches, Error, Result};

use crate::*;

/// The groups of `batches` on one thread, on several, and with each batch in a spill of its own.
fn groups_three_ways(keys: &[&str], functions: &[Function], batches: &[RecordBatch]) -> [Result<Vec<Row>>; 3] {
    let plain = Aggregate::by(keys.iter().copied()).compute(functions.to_vec());
    let one_thread = Setting { threads: 1, ..Setting::ROOMY };
    let input = || Batches::from_batches(batches[0].schema(), batches.to_vec());
    let [one, several] = [one_thread, Setting::ROOMY]
        .map(|setting| setting.try_run(|pages| plain.run(pages, input())).map(|run| sorted(run.0)));

    // Between the batches come enough other groups to push each state to the disk.
    const FILLER: i64 = 150_000;
    let tagged = |batch: &RecordBatch, tags: Int64Array| {
        let fields =
            batch.schema_ref().fields().iter().cloned().chain([Arc::new(Field::new("tag", DataType::Int64, false))]);
        RecordBatch::try_new(
            Arc::new(Schema::new(fields.collect::<Vec<_>>())),
            [batch.columns(), &[array(tags)]].concat(),
        )
        .unwrap()
    };
    let filler =
        pagestore_rows::arrow::compute::take_record_batch(&batches[0], &Int32Array::from_value(0, FILLER as usize))
            .unwrap();
    let with_filler = |(number, batch): (i64, &RecordBatch)| {
        [
            tagged(batch, Int64Array::from_value(-1, batch.num_rows())),
            tagged(&filler, (number * FILLER..(number + 1) * FILLER).collect()),
        ]
    };
    let padded: Vec<_> = (0..).zip(batches).flat_map(with_filler).collect();
    let by_tag = Aggregate::by(["tag"].iter().chain(keys).copied()).compute(functions.to_vec());
    let spilled =
        Setting::MINIMUM.try_run(|pages| by_tag.run(pages, Batches::from_batches(padded[0].schema(), padded.clone())));
    let spilled = spilled.map(|(rows, stats)| {
        assert!(stats.spill_bytes_read > 0);
        sorted(rows.into_iter().filter(|row| row[0] == (-1).into()).map(|row| row[1..].to_vec()).collect())
    });
    [one, several, spilled]
}

/// The groups of `batches`, which must be the same bit for bit all three ways. Not for results that are rounded.
fn groups(keys: &[&str], functions: &[Function], batches: &[RecordBatch]) -> Result<Vec<Row>> {
    let [one, several, spilled] = groups_three_ways(keys, functions, batches);
    assert_eq!([one.as_ref().ok(), several.as_ref().ok()], [spilled.as_ref().ok(); 2]);
    spilled
}

/// One batch for each value.
fn apart(values: ArrayRef) -> Vec<RecordBatch> {
    let whole = table([("x", values)]);
    (0..whole.num_rows()).map(|row| whole.slice(row, 1)).collect()
}

fn counts(keys: &[&str], batches: &[RecordBatch]) -> Vec<Row> {
    groups(keys, &[Function::count_rows()], batches).unwrap()
}

#[test]
fn zeros_are_one_group_and_so_are_nans() {
    let floats = |values: &[f64]| apart(array(Float64Array::from(values.to_vec())));
    assert_eq!(counts(&["x"], &floats(&[-0.0, 2.5, 0.0, -0.0])), [[0.0.into(), 3.into()], [2.5.into(), 1.into()]]);
    let groups = counts(&["x"], &floats(&[f64::NAN, 3.0, -f64::NAN, f64::NEG_INFINITY, f64::INFINITY]));
    assert!(groups.len() == 4 && groups.contains(&vec![f64::NAN.into(), 2.into()]));
}

#[test]
fn bytes_under_a_null_do_not_split_a_group() {
    let column = |values: [i32; 4], valid: [bool; 4]| {
        array(Int32Array::new(values.to_vec().into(), Some(NullBuffer::from(valid.to_vec()))))
    };
    let batch = table([
        ("a", column([4, 77, 4, 4], [true, false, true, true])),
        ("b", column([1, 2, 9, 3], [false, false, true, false])),
    ]);
    let expected =
        [[4.into(), 9.into(), 1.into()], [4.into(), Value::Null, 2.into()], [Value::Null, Value::Null, 1.into()]];
    assert_eq!(counts(&["a", "b"], &[batch.clone(), batch.slice(0, 0)]), expected);
}

#[test]
fn a_zero_byte_does_not_move_between_keys() {
    let batch =
        table([("a", array(StringArray::from(vec!["k\0", "k"]))), ("b", array(StringArray::from(vec!["z", "\0z"])))]);
    assert_eq!(counts(&["a", "b"], &[batch]).len(), 2);
}

#[test]
fn sums_are_exact_or_an_error() {
    let sum = |values: ArrayRef| groups(&[], &[Function::sum("x")], &apart(values));
    assert_eq!(sum(array(Int32Array::from(vec![1_500_000_000; 3]))).unwrap(), [[4_500_000_000.into()]]);
    for values in [[i64::MAX, 5, -9], [5, -9, i64::MAX], [-9, i64::MAX, 5]] {
        assert_eq!(sum(array(Int64Array::from(values.to_vec()))).unwrap(), [[(i64::MAX - 4).into()]]);
    }
    assert_eq!(
        sum(array(UInt64Array::from(vec![u64::MAX - 1, 1]))).unwrap(),
        [[Value::Int(i256::from_i128(u64::MAX.into()))]]
    );
    let decimals = |signs: &[i128]| {
        array(
            Decimal128Array::from_iter_values(signs.iter().map(|sign| sign * 9 * 10_i128.pow(37)))
                .with_precision_and_scale(38, 0)
                .unwrap(),
        )
    };
    assert_eq!(sum(decimals(&[1, 1, 1, -1, -1])).unwrap(), [[Value::Int(i256::from_i128(9 * 10_i128.pow(37)))]]);
    for too_much in [decimals(&[1; 4]), decimals(&[-1; 2]), array(Int64Array::from(vec![i64::MAX, 1]))] {
        assert!(matches!(sum(too_much), Err(Error::Overflow { .. })));
    }
    let huge = i256::from_string(&"9".repeat(76)).unwrap();
    let widest =
        Decimal256Array::from(vec![huge, huge, -huge, -huge, i256::MINUS_ONE]).with_precision_and_scale(76, 0).unwrap();
    assert_eq!(sum(array(widest)).unwrap(), [[(-1).into()]]);
}

#[test]
fn variance_is_stable() {
    let functions = [Function::var_pop("x"), Function::var_samp("x")];
    let input = |values: &[f64]| apart(array(Float64Array::from(values.to_vec())));
    // Threads merge in any order, and the second of these rounds the last bits differently.
    for offsets in [[2.0, 4.0, 6.0, 8.0], [2.0, 4.0, 8.0, 6.0]] {
        for groups in groups_three_ways(&[], &functions, &input(&offsets.map(|offset| 4e12 + offset))) {
            for (value, exact) in groups.unwrap()[0].iter().zip([5.0, 20.0 / 3.0]) {
                assert!((value.as_float().unwrap() - exact).abs() < 1e-14, "{value:?} for {exact}");
            }
        }
    }
    let spread = |values: &[f64]| groups(&[], &functions, &input(values)).unwrap().remove(0);
    assert_eq!(spread(&[4e12]), [0.0.into(), Value::Null]);
    assert_eq!(spread(&[1e300 / 3.0; 3]), [0.0.into(), 0.0.into()]);
}

#[test]
fn correlation_uses_complete_pairs() {
    let y = array(Float64Array::from(vec![Some(1.0), Some(2.0), None, Some(3.0), Some(4.0)]));
    let input =
        table([("y", y), ("x", array(Int64Array::from(vec![1 << 50 | 1, 1 << 50 | 3, 5, 1 << 50 | 2, 1 << 50 | 4])))]);
    let result = run(Setting::ROOMY, &Aggregate::all().compute([Function::corr("y", "x")]), &input);
    assert!((result[0][0].as_float().unwrap() - 0.8).abs() < 1e-12);
}

#[test]
fn a_mean_keeps_small_values_beside_large_ones() {
    let input = table([("x", array(Float64Array::from(vec![1e100, 1.0, -1e100, 3.0])))]);
    assert_eq!(run(Setting::ROOMY, &Aggregate::all().compute([Function::avg("x")]), &input), [[1.0.into()]]);
}

#[test]
fn dictionaries_group_by_value() {
    let batch = |first: usize| {
        let values = (first..first + 90).map(|number| Some(number.to_string())).chain([None]).collect::<StringArray>();
        table([(
            "x",
            array(DictionaryArray::new((0..=90).map(Some).chain([None]).collect::<Int8Array>(), array(values))),
        )])
    };
    let groups = counts(&["x"], &[batch(0), batch(90), batch(180)]);
    assert_eq!((groups.len(), groups.last()), (271, Some(&vec![Value::Null, 6.into()])));
}

#[test]
fn no_rows_give_no_groups_or_one() {
    let input = table([("x", array(Int32Array::from(Vec::<i32>::new())))]);
    let functions = [
        Function::count_rows(),
        Function::count("x"),
        Function::sum("x"),
        Function::avg("x"),
        Function::min("x"),
        Function::var_pop("x"),
    ];
    assert!(run(Setting::MINIMUM, &Aggregate::by(["x"]).compute(functions.clone()), &input).is_empty());
    let expected = [0.into(), 0.into(), Value::Null, Value::Null, Value::Null, Value::Null];
    assert_eq!(run(Setting::MINIMUM, &Aggregate::all().compute(functions), &input), [expected]);
}

#[test]
fn any_value_prefers_a_value_and_substr_counts_characters() {
    let input = table([
        ("k", array(StringArray::from(vec!["añejo", "añil", "b"]))),
        ("v", array(Int8Array::from(vec![None, Some(2), None]))),
    ]);
    let aggregate = Aggregate::by([GroupKey::substr("k", 1, 2)]).compute([Function::any_value("v")]);
    assert_eq!(run(Setting::ROOMY, &aggregate, &input), [["añ".into(), 2.into()], ["b".into(), Value::Null]]);
}

#[test]
fn results_have_the_promised_types() {
    let types = ["Timestamp(ms, \"+05:00\")", "Int8", "UInt8", "Decimal64(9, 2)", "Float32", "Utf8"];
    let schema = Schema::new(types.map(|name| Field::new(name, name.parse().unwrap(), true)).to_vec());
    let type_of = |function| {
        Aggregate::all()
            .compute([function])
            .output_schema(&schema)
            .map(|schema| schema.field(0).data_type().to_string())
    };
    assert_eq!(type_of(Function::max(types[0])).unwrap(), types[0]);
    assert_eq!(
        types[1..5].iter().map(|&name| type_of(Function::sum(name)).unwrap()).collect::<Vec<_>>(),
        ["Int64", "UInt64", "Decimal128(38, 2)", "Float64"]
    );
    assert_eq!(type_of(Function::median("Int8")).unwrap(), "Float64");
    assert!(matches!(type_of(Function::sum("Utf8")), Err(Error::UnsupportedType { column, .. }) if column == "Utf8"));
}
