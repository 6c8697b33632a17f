//! An operator of one's own: SQL's `DISTINCT`, on all cores and within any budget. `docs/operators.md` walks through it.
//!
//! `cargo run --release --example distinct`

use std::sync::Arc;

use pagestore_rows::arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use pagestore_rows::arrow::datatypes::SchemaRef;
use pagestore_rows::hash::{HashIndex, Hasher};
use pagestore_rows::memory::{Demand, FINISHING, Planner, Ratio};
use pagestore_rows::row::{Bump, Layout};
use pagestore_rows::store::{BLOCK_BYTES, PartitionSink, Partitioner, Partitions, ReadAhead, RowBuffer, RowList};
use pagestore_rows::{Batches, BufferManager, Driver, Outlet, Result, Sink, Source};

const FAN_OUT: usize = 16;
const MIN_TABLE_BYTES: usize = 4 * BLOCK_BYTES;

/// Of the spare budget, for open pages. The rest keeps full pages in memory.
const SCATTERING: Ratio = Ratio::percent(50);

struct Distinct {
    input: Batches,
    layout: Arc<Layout>,
    planner: Planner,
}

/// Each row of `input` once. Nothing runs yet, but the job has its minimum of the budget from here on.
fn distinct(pages: &BufferManager, input: Batches) -> Result<Batches> {
    let fields = input.schema().fields().clone();
    let layout = Layout::new(fields.to_vec(), fields.len())?;
    let planner = Planner::new(pages, beside_table(&layout) + MIN_TABLE_BYTES)?;
    Ok(Batches::new(Distinct { input, layout, planner }))
}

/// What a worker pins to read one list and to fill others.
fn beside_table(layout: &Layout) -> usize {
    2 * BLOCK_BYTES + Partitioner::pinned_bytes(layout, FAN_OUT)
}

impl Source for Distinct {
    fn schema(&self) -> SchemaRef {
        self.input.schema()
    }

    fn drain(self: Box<Self>, driver: &Driver, sink: &mut dyn Sink) -> Result<()> {
        let Self { input, layout, mut planner } = *self;
        let pages = &planner.pages().clone();
        let schema = input.schema();

        // Scatter the input by its hashes, so that equal rows meet in one partition.
        let scattered = input.drain_into(driver, |threads| {
            let shares = planner.divide(threads, Demand::up_to(beside_table(&layout), SCATTERING))?;
            Ok(PartitionSink::new(Partitions::new(pages, &layout, FAN_OUT), Hasher::default(), shares.workers))
        })?;
        let partitions = scattered.into_lists();

        // Give each worker an outlet and a share of the budget, and let it take partition after partition.
        planner.expect_blocks(partitions.iter().map(RowList::largest_block));
        let mut outlets = driver.open(sink, planner.release(driver.threads()).affordable_workers())?;
        let shares = planner.divide(outlets.len(), Demand::up_to(32 << 20, FINISHING))?;
        let phase = Deduplication { pages, driver, schema, table_bytes: shares.bytes_each - beside_table(&layout) };
        driver.share(&mut outlets[..shares.workers], ReadAhead::of_lists(pages, partitions), |outlet, partition| {
            phase.write(partition?, Hasher::default().next_level(), outlet)
        })?;
        drop(planner);
        driver.finish(outlets)
    }
}

struct Deduplication<'a> {
    pages: &'a BufferManager,
    driver: &'a Driver,
    schema: SchemaRef,
    table_bytes: usize,
}

impl Deduplication<'_> {
    /// Keeps new rows in a table until it is full, and scatters the other new ones for another round.
    fn write(&self, partition: RowList, hasher: Hasher, outlet: &mut Outlet<'_>) -> Result<()> {
        let layout = &partition.layout().clone();
        let max_rows = partition.len().min(self.table_bytes / (layout.row_bytes() + HashIndex::BYTES_PER_KEY));
        // However long a row is, the table has room for one. So every round makes progress.
        let bytes = (self.table_bytes - HashIndex::bytes_for(max_rows)).max(partition.largest_block());
        let mut table = RowBuffer::new(self.pages, layout, bytes.min(partition.bytes()))?;
        let mut bins = self.pages.span(HashIndex::bytes_for(max_rows))?;
        let mut index = HashIndex::new(bins.as_mut_slice(), max_rows);
        let mut overflow = Partitions::new(self.pages, layout, FAN_OUT).partitioner();
        let mut is_full = false;

        partition.drain(|rows| {
            self.driver.check()?;
            let mut left_over = Vec::new();
            for (number, row) in (0..).zip(rows.iter()) {
                match index.find(hasher.hash_row(row), |id| table.rows().get(id as usize).key() == row.key()) {
                    Ok(_) => {}
                    Err(vacancy) if !is_full && table.len() < max_rows && table.has_room_for(row) => {
                        index.insert(vacancy, table.len() as u32);
                        table.push(row);
                    }
                    // From now on no key is new to the table, so that none is both in it and left over.
                    Err(_) => {
                        is_full = true;
                        left_over.push(number);
                    }
                }
            }
            overflow.scatter_by_hash(rows.select(&left_over, &Bump::new()), hasher)
        })?;
        table.rows().for_each_batch(|rows| outlet.write(rows.to_batch(&self.schema)?))?;

        drop((table, bins));
        let mut parts = overflow.finish().into_iter().filter(|part| !part.is_empty());
        parts.try_for_each(|part| self.write(part, hasher.next_level(), outlet))
    }
}

fn main() -> Result<()> {
    const VISITORS: usize = 700_000;
    let visits = |start: usize| {
        let names = (start..start + 1000).map(|visit| format!("visitor number {}", visit % VISITORS));
        RecordBatch::try_from_iter([("name", Arc::new(StringArray::from_iter_values(names)) as ArrayRef)]).unwrap()
    };
    let pages = BufferManager::builder().memory(4 << 20).build()?;
    let input = Batches::from_batches(visits(0).schema(), (0..3 * VISITORS).step_by(1000).map(visits));

    let mut times_seen = vec![0; VISITORS];
    for batch in distinct(&pages, input)? {
        for name in batch?["name"].as_string::<i32>().iter().flatten() {
            times_seen[name["visitor number ".len()..].parse::<usize>().unwrap()] += 1;
        }
    }
    let stats = pages.stats();
    assert!(times_seen.iter().all(|&times| times == 1) && stats.spill_bytes_read > 0);
    println!("Each of {VISITORS} visitors came out once. {} MiB were spilled.", stats.spill_bytes_written >> 20);
    Ok(())
}
