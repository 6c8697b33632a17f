//! Random schemas, budgets, resizes, threads and policies against naive answers. `SOAK_SEEDS=100..900` chooses the seeds.

use fastrand::Rng;
use pagestore_join::Side;
use pagestore_rows::arrow::array::BooleanArray;
use pagestore_rows::arrow::compute::filter_record_batch;
use pagestore_rows::arrow::datatypes::DataType;
use pagestore_rows::pagestore::{Swizzling, eviction, sharing};
use pagestore_rows::victim;
use pagestore_testkit::{all_types, random_table};

use crate::joins::{KINDS, join_of, naive_join};
use crate::resizing::{Watcher, resize_towards};
use crate::*;

#[test]
fn random_jobs_agree_with_naive_answers() {
    let seeds = std::env::var("SOAK_SEEDS").unwrap_or("0..33".into());
    let (first, end) = seeds.split_once("..").expect("SOAK_SEEDS is a range, as in 0..500");
    let mut spilled = 0;
    for seed in first.parse().unwrap()..end.parse::<u64>().unwrap() {
        println!("seed {seed}");
        let kind = KINDS[seed as usize / OPERATORS.len() % KINDS.len()];
        spilled += run(OPERATORS[seed as usize % OPERATORS.len()], kind, &mut Rng::with_seed(seed)).page_reads;
    }
    assert!(spilled > 0);
}

fn run(operator: Operator, kind: JoinKind, random: &mut Rng) -> Stats {
    let key_count = if kind == JoinKind::NotIn { 1 } else { random.usize(1..=3) };
    let rows = if random.usize(..4) == 0 { random.usize(..2000) } else { random.usize(..60_000) };
    let types: Vec<(DataType, usize)> = (0..key_count + random.usize(1..4))
        .map(|_| (random.choice(all_types()).unwrap(), 1 << random.usize(..18)))
        .collect();
    let table = random_table(random, rows, &types);
    let keys = || (0..key_count).map(|key| format!("c{key}"));
    let victim = *random.choice(victim::NAMES).unwrap();
    let victims = || victim::by_name(victim).unwrap();
    let other = with_few_repeats(&table.slice(0, random.usize(..=rows)), key_count);
    let skipped = random.usize(..=rows / 2);
    let table = table.slice(skipped, rows - skipped);
    let build_side = if random.bool() { Side::Left } else { Side::Right };
    let job = |pages: &BufferManager, stream: &dyn Fn(&RecordBatch) -> Batches| match operator {
        Operator::Sort => {
            Sort::by(keys().map(SortKey::ascending)).stable().victim_policy(victims()).run(pages, stream(&table))
        }
        Operator::Aggregate => {
            let counts = [Function::count_rows(), Function::count_distinct(format!("c{key_count}"))];
            Aggregate::by(keys())
                .compute(counts[..1 + rows % 2].to_vec())
                .victim_policy(victims())
                .run(pages, stream(&table))
        }
        Operator::Join => {
            let join = join_of(kind, &table, key_count).build_side(build_side);
            join.victim_policy(victims()).run(pages, stream(&table), stream(&other))
        }
    };

    let least = minimum_budget(|pages| job(pages, &stream));
    let (builder, store) = in_memory(least + (random.usize(..MIB) << random.usize(..6)));
    let pages = builder
        .eviction_policy(eviction::by_name(random.choice(eviction::NAMES).unwrap()).unwrap())
        .swizzling(random.choice([Swizzling::Lazy, Swizzling::Eager, Swizzling::Offsets]).unwrap())
        .sharing_policy(sharing::by_name(random.choice(sharing::NAMES).unwrap()).unwrap())
        .batch_pages(random.usize(1..64))
        .io_threads(random.usize(..4))
        .build()
        .unwrap();
    // Half of the jobs have their budget changed, at every batch or at fewer.
    let (own, seed, is_resized, every) = (pages.clone(), random.u64(..1 << 60), random.bool(), 1 << random.usize(..4));
    let resizer = Watcher::new(move |batch| {
        let random = &mut Rng::with_seed(seed + batch as u64);
        if is_resized && random.usize(..every) == 0 {
            resize_towards(&own, least + (random.usize(..MIB) << random.usize(..8)));
        }
    });
    let batches = resizer
        .watch(job(&pages, &|table| resizer.watch(stream(table))).unwrap())
        .driven_by(Driver::new(random.usize(1..12)));
    let found: Vec<Row> = batches.flat_map(|batch| rows_of(&batch.unwrap())).collect();
    if is_resized {
        pages.resize(least + (MIB << 7)).unwrap();
    }
    assert_nothing_left(&pages, &store);

    let canonical = |values: &[Value]| values.iter().map(Value::canonical).collect::<Row>();
    let mut expected = rows_of(&table);
    let is_right = match operator {
        Operator::Sort => {
            let orders =
                |a: &Row, b: &Row| (0..key_count).map(|key| a[key].sql_order(&b[key])).find(|order| order.is_ne());
            expected.sort_by(|a, b| orders(a, b).unwrap_or(std::cmp::Ordering::Equal));
            found == expected
        }
        Operator::Aggregate => {
            let mut groups: BTreeMap<Row, Vec<Value>> = BTreeMap::new();
            expected.iter().for_each(|row| {
                groups.entry(canonical(&row[..key_count])).or_default().push(row[key_count].canonical())
            });
            let groups = groups.into_iter().map(|(key, values)| {
                let distinct =
                    values.iter().filter(|&value| *value != Value::Null).collect::<std::collections::BTreeSet<_>>();
                let counts = [values.len(), distinct.len()].map(|count| Value::from(count as i64));
                [&key[..], &counts[..1 + rows % 2]].concat()
            });
            sorted(found.iter().map(|row| canonical(row)).collect()) == sorted(groups.collect())
        }
        Operator::Join => sorted(found) == naive_join(kind, &table, &other, key_count),
    };
    assert!(is_right, "{operator:?} ({kind:?}) of {types:?}");
    pages.stats()
}

/// The first two rows of each key, so that a join's answer stays about as long as its input.
fn with_few_repeats(table: &RecordBatch, key_count: usize) -> RecordBatch {
    let mut counts: BTreeMap<Row, usize> = BTreeMap::new();
    let is_kept = rows_of(table).into_iter().map(|row| {
        let count = counts.entry(row[..key_count].iter().map(Value::canonical).collect()).or_default();
        *count += 1;
        Some(*count <= 2)
    });
    filter_record_batch(table, &is_kept.collect::<BooleanArray>()).unwrap()
}
