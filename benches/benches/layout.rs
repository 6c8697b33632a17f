//! Where keys and rows lie, and what it costs to reach them.

mod common;

use std::borrow::Borrow;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasherDefault, Hash, Hasher};
use std::sync::Arc;

use common::SIZES;
use criterion::measurement::WallTime;
use criterion::{BatchSize, BenchmarkGroup, BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use pagestore::spill::MemoryStore;
use pagestore::{BufferManager, PAGE_SIZE, Swizzling};
use pagestore_benches::generator::{KeyType, Shape, rows_of, scramble};
use pagestore_rows::arrow::array::{AsArray, RecordBatch, UInt32Array};
use pagestore_rows::arrow::compute::{SortColumn, concat_batches, lexsort_to_indices, take_record_batch};
use pagestore_rows::arrow::row::{RowConverter, SortField};
use pagestore_rows::hash::HashIndex;
use pagestore_rows::{Collection, Driver};
use pagestore_sort::{Sort, SortKey};

/// A row of one cache line, known by its key.
#[derive(Clone, PartialEq, Eq)]
struct Object {
    key: u64,
    payload: [u64; 7],
}

#[derive(PartialEq, Eq)]
struct Pointer(Box<Object>);

/// The keys are random already, so hashing is left out of the comparison.
#[derive(Default)]
struct Unhashed(u64);

type Identity = BuildHasherDefault<Unhashed>;

impl Hasher for Unhashed {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytemuck::pod_read_unaligned(bytes);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

impl Hash for Pointer {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.key.hash(hasher);
    }
}

impl Borrow<u64> for Pointer {
    fn borrow(&self) -> &u64 {
        &self.0.key
    }
}

/// Checks that `work` gives `expected`, and times it.
fn enter<R: PartialEq>(
    group: &mut BenchmarkGroup<'_, WallTime>,
    (name, size): (&str, &str),
    expected: &R,
    work: impl Fn() -> R,
) {
    assert!(work() == *expected, "{name} is wrong");
    group.bench_function(BenchmarkId::new(name, size), |bencher| {
        bencher.iter_batched(|| (), |()| work(), BatchSize::PerIteration)
    });
}

fn objects(bytes: usize) -> Vec<Object> {
    (0..(bytes / size_of::<Object>()) as u64)
        .map(|number| Object { key: scramble(number), payload: [number; 7] })
        .collect()
}

/// Each sorts, and then reads every row in order.
fn sorting(criterion: &mut Criterion) {
    fn read<'a>(rows: impl Iterator<Item = &'a Object>) -> u64 {
        rows.fold(0, |hash, row| hash.wrapping_mul(31).wrapping_add(row.payload[0]))
    }
    let mut group = criterion.benchmark_group("sorting");
    for (size, bytes) in SIZES {
        let rows = objects(bytes);
        let expected =
            read(rows.iter().map(|row| (row.key, row)).collect::<std::collections::BTreeMap<_, _>>().into_values());
        group.throughput(Throughput::Elements(rows.len() as u64));
        enter(&mut group, ("pointers", size), &expected, || {
            let mut pointers = Vec::from_iter(&rows);
            pointers.sort_unstable_by_key(|row| row.key);
            read(pointers.into_iter())
        });
        enter(&mut group, ("key and pointer", size), &expected, || {
            let mut entries = Vec::from_iter(rows.iter().map(|row| (row.key, row)));
            entries.sort_unstable_by_key(|entry| entry.0);
            read(entries.into_iter().map(|entry| entry.1))
        });
        enter(&mut group, ("whole rows", size), &expected, || {
            let mut rows = rows.clone();
            rows.sort_unstable_by_key(|row| row.key);
            read(rows.iter())
        });
    }
}

/// One key in two is absent.
fn probing(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("probing");
    for (size, bytes) in SIZES {
        let (rows, mut random) = (objects(bytes), fastrand::Rng::with_seed(1));
        let numbers = Vec::from_iter((0..rows.len()).map(|_| random.u64(..2 * rows.len() as u64)));
        let expected: u64 = numbers.iter().filter(|&&number| number < rows.len() as u64).sum();
        let keys = Vec::from_iter(numbers.into_iter().map(scramble));
        group.throughput(Throughput::Elements(keys.len() as u64));

        let pointers: HashSet<_, Identity> = rows.iter().map(|row| Pointer(Box::new(row.clone()))).collect();
        enter(&mut group, ("pointers", size), &expected, || {
            keys.iter().filter_map(|key| pointers.get(key)).map(|row| row.0.payload[0]).sum()
        });
        let entries: HashMap<_, _, Identity> = rows.iter().map(|row| (row.key, row)).collect();
        enter(&mut group, ("key and pointer", size), &expected, || {
            keys.iter().filter_map(|key| entries.get(key)).map(|row| row.payload[0]).sum()
        });
        let whole: HashMap<_, _, Identity> = rows.iter().map(|row| (row.key, row.payload)).collect();
        enter(&mut group, ("whole rows", size), &expected, || {
            keys.iter().filter_map(|key| whole.get(key)).map(|payload| payload[0]).sum()
        });

        let mut index = HashIndex::new(vec![[0; 8]; HashIndex::bins_for(rows.len())], rows.len());
        rows.iter().zip(0..).for_each(|(row, id)| index.insert(index.find(row.key, |_| false).unwrap_err(), id));
        let find = |&key: &u64| index.find(key, |id| rows[id as usize].key == key).ok();
        enter(&mut group, ("our tag and id", size), &expected, || {
            keys.iter().filter_map(find).map(|id| rows[id as usize].payload[0]).sum()
        });
    }
}

/// Sorts by a number with many ties and then a string, from Arrow to Arrow, on one thread.
fn keys(criterion: &mut Criterion) {
    let (mut group, pages) = (criterion.benchmark_group("keys"), common::roomy());
    for (size, bytes) in SIZES {
        let table = Shape { key: KeyType::Ip, ..Shape::of(bytes / 64) }.generate();
        let batch = concat_batches(&table.0[0].schema(), &table.0).unwrap();
        let columns = [1, 0].map(|column| batch.column(column).clone());
        let by_comparators = || {
            let order = lexsort_to_indices(&columns.clone().map(|values| SortColumn { values, options: None }), None);
            take_record_batch(&batch, &order.unwrap()).unwrap()
        };
        let expected = by_comparators();
        assert!(rows_of(&expected).is_sorted_by_key(|(address, number)| (number, address)));
        group.throughput(Throughput::Elements(batch.num_rows() as u64));

        enter(&mut group, ("comparators", size), &expected, by_comparators);
        enter(&mut group, ("normalized, compared", size), &expected, || {
            let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
            let rows = RowConverter::new(fields.collect()).unwrap().convert_columns(&columns).unwrap();
            let mut entries = Vec::from_iter(rows.iter().zip(0..));
            entries.sort_unstable();
            take_record_batch(&batch, &UInt32Array::from_iter_values(entries.iter().map(|entry| entry.1))).unwrap()
        });
        enter(&mut group, ("normalized, our radix sort", size), &expected, || {
            let sorted = Sort::by(["v", "k"].map(SortKey::ascending)).run(&pages, table.stream()).unwrap();
            let batches: Vec<RecordBatch> = sorted.driven_by(Driver::new(1)).map(Result::unwrap).collect();
            concat_batches(&batch.schema(), &batches).unwrap()
        });
    }
}

/// Stores rows with long strings and reads them back. They spill to memory, so no device hides the difference.
fn swizzling(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("swizzling");
    for (size, bytes) in SIZES {
        let table = Shape { key: KeyType::Url, ..Shape::of(bytes / 72) }.generate();
        let weigh = |batch: &RecordBatch| {
            batch.column(0).as_string::<i32>().iter().flatten().map(|url| u64::from(url.as_bytes()[40])).sum::<u64>()
        };
        let expected: u64 = table.0.iter().map(weigh).sum();
        group.throughput(Throughput::Elements((bytes / 72) as u64));
        for (mode, budget) in [Swizzling::Lazy, Swizzling::Eager, Swizzling::Offsets]
            .into_iter()
            .flat_map(|mode| [(mode, 1 << 30), (mode, 4 << 20)])
        {
            if bytes < budget && budget < 1 << 30 {
                continue;
            }
            let builder = BufferManager::builder().memory(budget).swizzling(mode).io_threads(0);
            let pages = builder.spill_store(Arc::new(MemoryStore::default())).build().unwrap();
            let name = format!("{mode:?}, {}", if bytes > budget { "spilled" } else { "resident" });
            enter(&mut group, (&name, size), &expected, || {
                let (collection, mut total) = (Collection::new(&pages, table.0[0].schema(), 1).unwrap(), 0);
                let mut appender = collection.appender().unwrap();
                table.0.iter().for_each(|batch| appender.append(batch, &vec![0; batch.num_rows()]).unwrap());
                appender.finish();
                let add = |batch| {
                    total += weigh(&batch);
                    Ok(())
                };
                collection.scan(0, add).map(|()| total).unwrap()
            });
            assert_eq!(pages.stats().page_reads > 0, bytes > budget);
        }
    }
}

/// Pins each resident page, reads a word and unpins it, beside reading that word of a page that stays pinned.
fn pinning(criterion: &mut Criterion) {
    let (mut group, manager) = (criterion.benchmark_group("pinning"), common::roomy());
    for (size, bytes) in SIZES {
        let (count, page) = ((bytes / PAGE_SIZE) as u64, |number: u64| {
            let mut page = manager.allocate().unwrap();
            page.write(0, number);
            page
        });
        let (pinned, unpinned): (Vec<_>, Vec<_>) =
            (0..count).map(|number| (page(number), page(number).unpin())).unzip();
        // Many rounds, so that reading the clock does not count.
        let (rounds, expected) = (4096 / count, 4096 / count * (0..count).sum::<u64>());
        group.throughput(Throughput::Elements(4096));
        enter(&mut group, ("pinned", size), &expected, || {
            (0..rounds).flat_map(|_| std::hint::black_box(&pinned)).map(|page| page.read::<u64>(0)).sum()
        });
        enter(&mut group, ("pin and unpin", size), &expected, || {
            (0..rounds).flat_map(|_| &unpinned).map(|page| page.pin().unwrap().read::<u64>(0)).sum()
        });
    }
}

criterion_group! { name = benches; config = common::criterion(); targets = sorting, probing, keys, swizzling, pinning }
criterion_main!(benches);
