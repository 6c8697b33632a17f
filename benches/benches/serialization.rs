//! Storing Arrow rows of a short string and a number, and reading both fields of each again.

mod common;

use std::io::Read;

use common::SIZES;
use criterion::measurement::WallTime;
use criterion::{BatchSize, BenchmarkGroup, BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use pagestore::{BufferManager, PageReader};
use pagestore_benches::generator::{Key, KeyType, Shape, Table, rows_of};
use pagestore_rows::arrow::row::{RowConverter, SortField};
use pagestore_rows::convert::Stage;
use pagestore_rows::row::Layout;
use pagestore_rows::store::{RowAppender, RowList};

/// About what a row takes in most of the formats.
const ROW_BYTES: usize = 32;

#[derive(rkyv::Archive, rkyv::Serialize)]
struct Visit {
    address: String,
    revenue: i64,
}

struct Comparison<'a, 'b> {
    group: &'a mut BenchmarkGroup<'b, WallTime>,
    size: &'static str,
    expected: u64,
}

impl Comparison<'_, '_> {
    /// `read` consumes what `write` made, and returns the sum of [`weigh`]. Freeing counts as reading.
    fn measure<S>(&mut self, name: &str, write: impl Fn() -> S, read: impl Fn(S) -> u64) {
        assert_eq!(read(write()), self.expected, "{name} changes the rows");
        let id = |direction| BenchmarkId::new(format!("{direction}/{name}"), self.size);
        self.group
            .bench_function(id("write"), |bencher| bencher.iter_batched(|| (), |()| write(), BatchSize::PerIteration));
        self.group.bench_function(id("read"), |bencher| bencher.iter_batched(&write, &read, BatchSize::PerIteration));
    }
}

fn weigh(address: &[u8], revenue: i64) -> u64 {
    u64::from(address[address.len() - 1]) * revenue as u64
}

fn pairs<'a>(rows: impl Iterator<Item = (Key<'a>, i64)>) -> impl Iterator<Item = (&'a str, i64)> {
    rows.map(|row| if let (Key::Text(address), revenue) = row { (address, revenue) } else { unreachable!() })
}

fn weight<'a>(rows: impl Iterator<Item = (Key<'a>, i64)>) -> u64 {
    pairs(rows).map(|(address, revenue)| weigh(address.as_bytes(), revenue)).sum()
}

fn on_the_heap(comparison: &mut Comparison<'_, '_>, table: &Table) {
    let visits = || pairs(table.rows()).map(|(address, revenue)| Visit { address: address.into(), revenue });
    comparison.measure(
        "objects",
        || Vec::from_iter(visits().map(Box::new)),
        |visits| visits.into_iter().map(|visit| weigh(visit.address.as_bytes(), visit.revenue)).sum(),
    );
    // rkyv starts from objects, which are made before the clock starts.
    let objects = Vec::from_iter(visits());
    comparison.measure(
        "rkyv",
        || rkyv::to_bytes::<rkyv::rancor::Error>(&objects).unwrap(),
        |bytes| {
            let visits = rkyv::access::<rkyv::Archived<Vec<Visit>>, rkyv::rancor::Error>(&bytes).unwrap();
            visits.iter().map(|visit| weigh(visit.address.as_bytes(), visit.revenue.to_native())).sum()
        },
    );
    let fields = table.0[0].columns().iter().map(|column| SortField::new(column.data_type().clone()));
    let converter = RowConverter::new(fields.collect()).unwrap();
    comparison.measure(
        "arrow-row",
        || Vec::from_iter(table.0.iter().map(|batch| converter.convert_columns(batch.columns()).unwrap())),
        |encoded| {
            let batch = |rows| {
                pagestore_rows::arrow::array::RecordBatch::try_new(
                    table.0[0].schema(),
                    converter.convert_rows(rows).unwrap(),
                )
            };
            encoded.iter().map(|rows| weight(rows_of(&batch(rows).unwrap()))).sum()
        },
    );
}

fn in_a_page_stream(comparison: &mut Comparison<'_, '_>, table: &Table, pages: &BufferManager) {
    fn sum_until_empty(mut reader: PageReader, mut next: impl FnMut(&mut PageReader) -> u64) -> u64 {
        std::iter::from_fn(|| (reader.remaining() > 0).then(|| next(&mut reader))).sum()
    }
    comparison.measure(
        "postcard on pages",
        || pairs(table.rows()).fold(pages.writer(), |writer, row| postcard::to_io(&row, writer).unwrap()).into_reader(),
        |reader| {
            let mut buffer = [0; 64];
            sum_until_empty(reader, |reader| {
                let ((address, revenue), _): ((&str, i64), _) =
                    postcard::from_io((reader.by_ref(), &mut buffer)).unwrap();
                weigh(address.as_bytes(), revenue)
            })
        },
    );
    let write = || {
        let mut writer = pages.writer();
        for (address, revenue) in pairs(table.rows()) {
            writer.write_slice(&[revenue, address.len() as i64]).unwrap();
            writer.write_slice(address.as_bytes()).unwrap();
        }
        writer.into_reader()
    };
    comparison.measure("page stream", write, |reader| {
        let (mut head, mut buffer) = ([0_i64; 2], [0_u8; 64]);
        sum_until_empty(reader, |reader| {
            reader.read_slice(&mut head).unwrap();
            let address = &mut buffer[..head[1] as usize];
            reader.read_slice(address).unwrap();
            weigh(address, head[0])
        })
    });
}

fn as_our_rows(comparison: &mut Comparison<'_, '_>, table: &Table, pages: &BufferManager) {
    let schema = table.0[0].schema();
    let layout = Layout::new(schema.fields().to_vec(), 1).unwrap();
    // With chunks of one row, the types are looked at again for every value.
    let write = |chunk_rows| {
        let (mut stage, mut appender) =
            (Stage::new(&layout).limit_chunks(chunk_rows), RowAppender::new(RowList::new(pages, &layout)));
        table.0.iter().for_each(|batch| {
            stage.for_each_chunk(batch.columns(), batch.num_rows(), |rows, _| appender.append(rows)).unwrap()
        });
        appender.take()
    };
    let [address, revenue] = [0, 1].map(|column| layout.columns()[column]);
    comparison.measure(
        "rows, value by value",
        || write(1),
        |list| {
            let pinned = list.pin().unwrap();
            pinned
                .pages()
                .flat_map(|rows| rows.iter())
                .map(|row| weigh(row.string(&address).bytes(), row.value(revenue.offset)))
                .sum()
        },
    );
    comparison.measure(
        "rows, column by column",
        || write(usize::MAX / 64),
        |list| list.pin().unwrap().pages().map(|rows| weight(rows_of(&rows.to_batch(&schema).unwrap()))).sum(),
    );
}

fn serialization(criterion: &mut Criterion) {
    let (mut group, pages) = (criterion.benchmark_group("serialization"), common::roomy());
    for (size, bytes) in SIZES {
        let table = Shape { key: KeyType::Ip, ..Shape::of(bytes / ROW_BYTES) }.generate();
        group.throughput(Throughput::Elements((bytes / ROW_BYTES) as u64));
        let mut comparison = Comparison { group: &mut group, size, expected: weight(table.rows()) };
        on_the_heap(&mut comparison, &table);
        in_a_page_stream(&mut comparison, &table, &pages);
        as_our_rows(&mut comparison, &table, &pages);
    }
}

criterion_group! { name = benches; config = common::criterion(); targets = serialization }
criterion_main!(benches);
