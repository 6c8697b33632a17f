//! Each function as plain code on the values of one group.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use pagestore_rows::arrow::array::{Float64Array, Int64Array};
use pagestore_rows::arrow::datatypes::{DataType, i256};
use pagestore_testkit::{random_array, random_table};

use crate::*;

/// A function, the column that it reads, and its result for that column's values without NULLs.
pub(crate) type Checked = (Function, usize, fn(&[Value]) -> Value);

pub(crate) fn total(values: &[Value]) -> Value {
    let number =
        |value: &Value| if let Value::Int(number) = value { *number } else { panic!("{value:?} is not exact") };
    values.iter().map(number).reduce(i256::wrapping_add).map_or(Value::Null, Value::Int)
}

pub(crate) fn floats(values: &[Value]) -> Vec<f64> {
    values.iter().flat_map(Value::as_float).collect()
}

pub(crate) fn mean(values: &[Value]) -> Value {
    if values.is_empty() { Value::Null } else { (floats(values).iter().sum::<f64>() / values.len() as f64).into() }
}

fn variance(values: &[Value], lost: usize) -> Option<f64> {
    let mean = mean(values).as_float().filter(|_| values.len() > lost)?;
    Some(floats(values).iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() - lost) as f64)
}

pub(crate) fn median(values: &[Value]) -> Value {
    let mut values = values.to_vec();
    values.sort_by(Value::sql_order);
    mean(values.get(values.len().saturating_sub(1) / 2..=values.len() / 2).unwrap_or_default())
}

pub(crate) fn quantile(values: &[Value], fraction: f64) -> Value {
    let mut values = floats(values);
    values.sort_by(f64::total_cmp);
    let Some(last) = values.len().checked_sub(1) else { return Value::Null };
    let place = fraction * last as f64;
    let (low, high) = (values[place.floor() as usize], values[place.ceil() as usize]);
    (low + (high - low) * place.fract()).into()
}

pub(crate) fn distinct(values: &[Value]) -> Vec<Value> {
    values.iter().map(Value::canonical).collect::<BTreeSet<_>>().into_iter().collect()
}

pub(crate) fn extremes(name: &str, column: usize) -> Vec<Checked> {
    vec![
        (Function::min(name), column, |values| {
            values.iter().min_by(|a, b| a.sql_order(b)).map_or(Value::Null, Value::canonical)
        }),
        (Function::max(name), column, |values| {
            values.iter().max_by(|a, b| a.sql_order(b)).map_or(Value::Null, Value::canonical)
        }),
        (Function::count(name), column, |values| (values.len() as i64).into()),
    ]
}

fn is_close(a: &Value, b: &Value) -> bool {
    let (a, b) = (a.canonical(), b.canonical());
    let distance = |(a, b): (f64, f64)| (a - b).abs() / a.abs().max(1.0);
    a == b || matches!(a, Value::Float(_)) && a.as_float().zip(b.as_float()).is_some_and(|pair| distance(pair) < 1e-9)
}

/// Groups by the first `keys` columns, and compares each of `results` with the oracle's.
pub(crate) fn check(
    input: &RecordBatch,
    keys: usize,
    functions: &[Checked],
    results: impl Fn(&Aggregate) -> Vec<Vec<Row>>,
) {
    let (rows, schema) = (rows_of(input), input.schema());
    let mut groups: BTreeMap<Row, Vec<&Row>> = (keys == 0).then(Default::default).into_iter().collect();
    rows.iter().for_each(|row| groups.entry(row[..keys].iter().map(Value::canonical).collect()).or_default().push(row));
    let finish = |(key, rows): (Row, Vec<&Row>)| -> Row {
        let values = |column: usize| {
            rows.iter().map(|row| row[column].clone()).filter(|value| *value != Value::Null).collect::<Vec<_>>()
        };
        key.into_iter().chain(functions.iter().map(|(_, column, result)| result(&values(*column)))).collect()
    };
    let expected: Vec<Row> = groups.into_iter().map(finish).collect();

    let aggregate = Aggregate::by(schema.fields()[..keys].iter().map(|field| field.name().as_str()));
    for rows in results(&aggregate.compute(functions.iter().map(|(function, ..)| function.clone()))) {
        assert_eq!(rows.len(), expected.len(), "{schema}");
        for (row, expected) in rows.iter().zip(&expected) {
            assert!(
                row.len() == expected.len() && row.iter().zip(expected).all(|(a, b)| is_close(a, b)),
                "{row:?} is not {expected:?} in {schema}"
            );
        }
    }
}

/// Keys of the given types, then `int`, `float`, `wide` and `text`.
pub(crate) fn measurements(random: &mut Rng, rows: usize, keys: &[(DataType, usize)]) -> RecordBatch {
    let keys = random_table(random, rows, &[keys, &[(DataType::Null, 1)]].concat());
    let columns = [
        (
            "int",
            array((0..rows).map(|_| (random.u8(..5) > 0).then(|| random.i64(-40..40) << 30)).collect::<Int64Array>()),
        ),
        ("float", array((0..rows).map(|_| random.f64() * 100.0).collect::<Float64Array>())),
        ("wide", random_array(random, &DataType::Decimal128(30, 0), rows, rows, true)),
        ("text", random_array(random, &DataType::Utf8, rows, rows, true)),
    ];
    let named =
        keys.schema_ref().fields().iter().map(|field| field.name().as_str()).zip(keys.columns().iter().cloned());
    table(named.take(keys.num_columns() - 1).chain(columns))
}

pub(crate) fn plain_functions(first: usize) -> Vec<Checked> {
    let arithmetic: [Checked; 8] = [
        (Function::count_rows(), first + 1, |values| (values.len() as i64).into()),
        (Function::sum("int"), first, total),
        (Function::avg("int"), first, mean),
        (Function::sum("float"), first + 1, |values| {
            mean(values).as_float().map_or(Value::Null, |mean| (mean * values.len() as f64).into())
        }),
        (Function::avg("float"), first + 1, mean),
        (Function::var_pop("float"), first + 1, |values| variance(values, 0).map_or(Value::Null, Value::from)),
        (Function::stddev_samp("int"), first, |values| {
            variance(values, 1).map_or(Value::Null, |variance| variance.sqrt().into())
        }),
        (Function::sum("wide"), first + 2, total),
    ];
    [&arithmetic[..], &extremes("text", first + 3)].concat()
}
