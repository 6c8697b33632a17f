//! Random tables of every type and size.

use std::collections::BTreeMap;

use fastrand::Rng;
use pagestore_rows::arrow::array::{Int16Array, Int64Array, StringViewArray};
use pagestore_rows::arrow::datatypes::DataType;
use pagestore_testkit::{all_types, random_array, random_table};

use crate::oracle::*;
use crate::*;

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

#[test]
fn quantiles_of_few_and_of_many_groups() {
    let mut random = Rng::with_seed(5);
    for (rows, distinct) in [(150_000, 2), (60_000, 300), (60_000, 50_000)] {
        let input = measurements(&mut random, rows, &[(DataType::Utf8, distinct)]);
        let quantiles: [Checked; 6] = [
            (Function::quantile("float", 0.95), 2, |values| quantile(values, 0.95)),
            (Function::quantile("float", 0.0), 2, |values| quantile(values, 0.0)),
            (Function::quantile("float", 0.951), 2, |values| quantile(values, 0.951)),
            (Function::quantile("int", 1.0), 1, |values| quantile(values, 1.0)),
            (Function::quantile("int", 0.25), 1, |values| quantile(values, 0.25)),
            (Function::median("int"), 1, median),
        ];
        check(&input, 1, &[&quantiles[..], &plain_functions(1)].concat(), |aggregate| {
            vec![run(Setting::ROOMY, aggregate, &input), run_spilled(aggregate, &input)]
        });
    }
}

#[test]
fn the_row_with_an_extreme_gives_a_value_of_any_type() {
    let (mut random, types) = (Rng::with_seed(6), all_types());
    for (number, value_type) in types.iter().enumerate() {
        let (rows, groups) = if number % 16 == 0 { (90_000, 80_000) } else { (2000, 300) };
        let by_type = types[random.usize(..types.len())].clone();
        let others = random_table(&mut random, rows, &[(value_type.clone(), 500), (by_type, 500)]);
        let keys = array((0..rows).map(|_| Some(random.i64(..groups) % groups)).collect::<Int64Array>());
        let input = table([("k", keys), ("value", others.column(0).clone()), ("by", others.column(1).clone())]);
        let mut complete: BTreeMap<Value, Vec<Row>> = BTreeMap::new();
        for row in rows_of(&input) {
            complete.entry(row[0].clone()).or_default().extend((!row.contains(&Value::Null)).then_some(row));
        }

        let aggregate =
            Aggregate::by(["k"]).compute([Function::arg_min("value", "by"), Function::arg_max("value", "by")]);
        let results =
            if rows > 2000 { run_spilled(&aggregate, &input) } else { run(Setting::ROOMY, &aggregate, &input) };
        assert_eq!(results.len(), complete.len());
        for result in results {
            let rows = &complete[&result[0]];
            let by = || rows.iter().map(|row| &row[2]);
            for (value, best) in
                result[1..].iter().zip([by().min_by(|a, b| a.sql_order(b)), by().max_by(|a, b| a.sql_order(b))])
            {
                let is_its_row = |best, row: &Row| row[2].sql_order(best).is_eq() && row[1] == *value;
                let is_right = best.map_or(*value == Value::Null, |best| rows.iter().any(|row| is_its_row(best, row)));
                assert!(is_right, "{result:?} of {rows:?} in {}", input.schema());
            }
        }
    }
}
