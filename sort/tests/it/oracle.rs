use fastrand::Rng;
use pagestore_rows::arrow::datatypes::DataType;
use pagestore_sort::SortStrategy;
use pagestore_testkit::{all_types, random_table};

use crate::*;

#[test]
fn every_type_is_a_key_in_every_direction() {
    let mut random = Rng::with_seed(1);
    for data_type in all_types() {
        for key in directions("c0") {
            let alone = random_table(&mut random, 700, &[(data_type.clone(), 500)]);
            check_in_memory(&alone, std::slice::from_ref(&key));
            let with_ties = random_table(&mut random, 700, &[(data_type.clone(), 20), (DataType::Int16, 700)]);
            check_in_memory(&with_ties, &[key, SortKey::descending("c1")]);
        }
    }
}

fn random_job(random: &mut Rng, rows: usize) -> (RecordBatch, Vec<SortKey>) {
    let types = all_types();
    let mut columns: Vec<_> =
        (0..3).map(|_| (types[random.usize(..types.len())].clone(), [3, 300, 20_000][random.usize(..3)])).collect();
    columns.push((DataType::Utf8, rows));
    let keys =
        (0..random.usize(1..=4)).map(|column| directions(&format!("c{column}"))[random.usize(..4)].clone()).collect();
    (random_table(random, rows, &columns), keys)
}

#[test]
fn random_tables_in_memory_and_at_the_minimum() {
    for seed in 0..12 {
        let (table, keys) = random_job(&mut Rng::with_seed(seed), 60_000);
        check_in_memory(&table, &keys);
        check_spilled(&table, &keys);
    }
}

#[test]
fn a_stable_sort_gives_one_answer_however_it_runs() {
    for seed in 20..23 {
        let (table, keys) = random_job(&mut Rng::with_seed(seed), 150_000);
        let (expected, stable) = (stably_sorted(&table, &keys[..1]), Sort::by(keys[..1].to_vec()).stable());
        assert!(Setting::ROOMY.run(|pages| stable.run(pages, stream(&table))).0 == expected);
        for sort in
            [stable.clone(), stable.clone().most_buckets(1), stable.most_buckets(1).strategy(SortStrategy::Cascade)]
        {
            assert!(Setting::MINIMUM.run_spilled(|pages| sort.run(pages, stream(&table))) == expected, "{sort:?}");
            assert!(Setting::TIGHT.run(|pages| sort.run(pages, stream(&table))).0 == expected, "{sort:?}");
        }
    }
}

#[test]
fn a_limit_keeps_the_first_rows() {
    for seed in 30..33 {
        let (table, keys) = random_job(&mut Rng::with_seed(seed), 80_000);
        let expected = stably_sorted(&table, &keys);
        for (limit, setting) in [0, 1, 9000, 30_000, usize::MAX]
            .into_iter()
            .flat_map(|limit| [(limit, Setting::ROOMY), (limit, Setting::MINIMUM)])
        {
            let rows = setting.run(|pages| Sort::by(keys.clone()).stable().limit(limit).run(pages, stream(&table))).0;
            assert!(rows == expected[..limit.min(expected.len())], "{limit} rows by {keys:?}");
        }
    }
}
