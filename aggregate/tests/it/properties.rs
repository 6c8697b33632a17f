use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use pagestore_rows::arrow::array::{Float64Array, Int16Array, Int64Array, StringViewArray};
use pagestore_rows::arrow::datatypes::{DataType, i256};
use pagestore_testkit::{all_types, random_array, random_table};

use crate::*;

/// A function, the column that it reads, and its result for that column's values without NULLs.
type Checked = (Function, usize, fn(&[Value]) -> Value);

fn total(values: &[Value]) -> Value {
    let number =
        |value: &Value| if let Value::Int(number) = value { *number } else { panic!("{value:?} is not exact") };
    values.iter().map(number).reduce(i256::wrapping_add).map_or(Value::Null, Value::Int)
}

fn floats(values: &[Value]) -> Vec<f64> {
    values.iter().flat_map(Value::as_float).collect()
}

fn mean(values: &[Value]) -> Value {
    if values.is_empty() { Value::Null } else { (floats(values).iter().sum::<f64>() / values.len() as f64).into() }
}

fn variance(values: &[Value], lost: usize) -> Option<f64> {
    let mean = mean(values).as_float().filter(|_| values.len() > lost)?;
    Some(floats(values).iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() - lost) as f64)
}

fn median(values: &[Value]) -> Value {
    let mut values = values.to_vec();
    values.sort_by(Value::sql_order);
    mean(values.get(values.len().saturating_sub(1) / 2..=values.len() / 2).unwrap_or_default())
}

fn distinct(values: &[Value]) -> Vec<Value> {
    values.iter().map(Value::canonical).collect::<BTreeSet<_>>().into_iter().collect()
}

fn extremes(name: &str, column: usize) -> Vec<Checked> {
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
fn check(input: &RecordBatch, keys: usize, functions: &[Checked], results: impl Fn(&Aggregate) -> Vec<Vec<Row>>) {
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

#[test]
fn every_type_is_a_key_and_has_extremes() {
    let mut random = Rng::with_seed(1);
    for data_type in all_types() {
        let input = random_table(&mut random, 3000, &[(data_type.clone(), 40), (data_type.clone(), 300)]);
        let mut functions = extremes("c1", 1);
        for keys in [0, 1] {
            check(&input, keys, &functions, |aggregate| vec![run(Setting::ROOMY, aggregate, &input)]);
        }
        functions.push((Function::count_distinct("c1"), 1, |values| (distinct(values).len() as i64).into()));
        check(&input, 1, &functions, |aggregate| vec![run(Setting::ROOMY, aggregate, &input)]);
        check(&input, 2, &[], |aggregate| vec![run(Setting::ROOMY, aggregate, &input)]);
    }
}

/// Keys of the given types, then `int`, `float`, `wide` and `text`.
fn measurements(random: &mut Rng, rows: usize, keys: &[(DataType, usize)]) -> RecordBatch {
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

fn plain_functions(first: usize) -> Vec<Checked> {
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

#[test]
fn every_cardinality_and_strategy_in_memory_and_at_the_minimum() {
    let (mut random, types) = (Rng::with_seed(2), all_types());
    for distinct in [3, 200, 5000, 30_000, 60_000] {
        let keys = [(DataType::Int64, distinct), (types[random.usize(..types.len())].clone(), 2)];
        let input = measurements(&mut random, 60_000, &keys);
        check(&input, 2, &plain_functions(2), |aggregate| {
            let forced = |strategy| aggregate.clone().strategy(strategy);
            let mut results = vec![
                run_spilled(&forced(AggregateStrategy::PartitionFirst), &input),
                run(Setting::ROOMY, aggregate, &input),
            ];
            results.extend([AggregateStrategy::Adaptive, AggregateStrategy::PreAggregate].map(
                |strategy| match distinct {
                    ..30_000 => run(Setting::MINIMUM, &forced(strategy), &input),
                    _ => run_spilled(&forced(strategy), &input),
                },
            ));
            results
        });
    }
}

#[test]
fn keys_with_few_codes() {
    let (mut random, dictionary) = (Rng::with_seed(3), "Dictionary(Int32, Utf8)".parse::<DataType>().unwrap());
    for keys in [
        vec![(dictionary.clone(), 4), (DataType::Boolean, 2)],
        vec![(dictionary.clone(), 90), (dictionary.clone(), 90)],
        vec![(DataType::Utf8View, 3), (dictionary.clone(), 4), (DataType::Utf8View, 2)],
        vec![(dictionary, 20_000)],
        vec![],
    ] {
        let input = measurements(&mut random, 50_000, &keys);
        check(&input, keys.len(), &plain_functions(keys.len()), |aggregate| {
            [Setting::ROOMY, Setting::MINIMUM].map(|setting| run(setting, aggregate, &input)).into()
        });
    }
    for distinct in [1, 63, 70] {
        let word = |number: usize| format!("{number:0width$}", width = number % 13);
        let words = (0..20_000).map(|_| (random.u8(..9) > 0).then(|| word(random.usize(..distinct))));
        let words = array(words.collect::<StringViewArray>());
        let input = table([("k", words), ("v", random_array(&mut random, &DataType::Int32, 20_000, 900, true))]);
        check(&input, 1, &extremes("v", 1), |aggregate| vec![run(Setting::ROOMY, aggregate, &input)]);
    }
    let near_zero = array((0..20_000).map(|_| (random.u8(..9) > 0).then(|| random.i16(-9..9))).collect::<Int16Array>());
    let input = table([("k", near_zero), ("v", random_array(&mut random, &DataType::Float32, 20_000, 900, true))]);
    check(&input, 1, &extremes("v", 1), |aggregate| vec![run(Setting::ROOMY, aggregate, &input)]);
}

#[test]
fn distinct_values_and_medians_beside_plain_functions() {
    let mut random = Rng::with_seed(4);
    for (rows, keys) in
        [(40_000, vec![]), (40_000, vec![(DataType::Utf8, 7)]), (40_000, vec![(DataType::Float64, 9000)]), (0, vec![])]
    {
        let (input, first) = (measurements(&mut random, rows, &keys), keys.len());
        let holistic: [Checked; 6] = [
            (Function::count_distinct("text"), first + 3, |values| (distinct(values).len() as i64).into()),
            (Function::sum_distinct("int"), first, |values| total(&distinct(values))),
            (Function::avg_distinct("int"), first, |values| mean(&distinct(values))),
            (Function::median("int"), first, median),
            (Function::median("float"), first + 1, median),
            (Function::count_distinct("float"), first + 1, |values| (distinct(values).len() as i64).into()),
        ];
        let both = [&holistic[..], &plain_functions(first)[..3]].concat();
        check(&input, first, &both, |aggregate| {
            vec![
                run(Setting::ROOMY, aggregate, &input),
                if rows > 0 { run_spilled(aggregate, &input) } else { run(Setting::MINIMUM, aggregate, &input) },
            ]
        });
        check(&input, first, &holistic[..2], |aggregate| vec![run(Setting::TIGHT, aggregate, &input)]);
    }
}
