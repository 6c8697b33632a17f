//! Compares the manager's ledger with what an allocator counts. This is a program of its own, so that no other test
//! allocates meanwhile.
//!
//! Pages and spans are mapped, and the allocator does not see them. All else that a job holds is on the heap, and must be
//! within what the job has set aside for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use pagestore::PAGE_SIZE;
use pagestore_aggregate::{Aggregate, Function};
use pagestore_join::{Join, JoinKind};
use pagestore_rows::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use pagestore_rows::{Batches, BufferManager, Discard, Driver, Result};
use pagestore_sort::Sort;
use pagestore_testkit::table;
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const MIB: usize = 1 << 20;

type Job = fn(&BufferManager, &dyn Fn() -> Batches) -> Result<Batches>;

#[test]
fn the_ledger_covers_the_heap() {
    the_manager_counts_its_own_tables();
    let jobs: [(&str, Job); 3] = [
        ("sort", |pages, input| Sort::by(["text"]).run(pages, input())),
        ("aggregate", |pages, input| Aggregate::by(["text"]).compute([Function::sum("k")]).run(pages, input())),
        ("join", |pages, input| Join::on(["k"]).kind(JoinKind::Full).run(pages, input(), input())),
    ];
    for (name, job) in jobs {
        for (budget, threads) in [(8 * MIB, 1), (16 * MIB, 4)] {
            a_job_counts_its_scratch(name, job, budget, threads);
        }
    }
}

/// What the ledger holds beside the frames of pages.
fn counted_beside_pages(pages: &BufferManager) -> usize {
    let stats = pages.stats();
    stats.used_bytes - stats.resident_pages * PAGE_SIZE
}

fn the_manager_counts_its_own_tables() {
    let pages = BufferManager::builder().memory(2 * MIB).build().unwrap();
    let mut list = pages.list();
    let mut add = |count: usize| {
        (0..count).for_each(|_| list.push(pages.allocate_unzeroed().unwrap()));
        (HEAP.current_usage(), counted_beside_pages(&pages))
    };
    let (before, after) = (add(1000), add(8000));
    let (allocated, counted) = (after.0 - before.0, after.1 - before.1);
    assert!(allocated > 8000 * 8 && allocated <= counted + PAGE_SIZE, "{allocated} allocated, {counted} counted");
}

fn batch_at(start: i64) -> RecordBatch {
    let keys = (start..start + 2000).map(|row| row * 7919 % 1_000_003);
    let texts = StringArray::from_iter_values(keys.clone().map(|key| format!("{key:<60}")));
    table([("k", Arc::new(Int64Array::from_iter_values(keys)) as ArrayRef), ("text", Arc::new(texts) as ArrayRef)])
}

fn a_job_counts_its_scratch(name: &str, job: Job, budget: usize, threads: usize) {
    let pages = BufferManager::builder().memory(budget).build().unwrap();
    let baseline = HEAP.current_usage();
    let uncounted = Arc::new(AtomicIsize::new(isize::MIN));
    // Each batch on its way in or out is a chance to compare.
    let watch = |batches: Batches| {
        let (schema, pages, uncounted) = (batches.schema(), pages.clone(), uncounted.clone());
        batches.map_batches(schema, move |batch| {
            let allocated = HEAP.current_usage() as isize - baseline as isize;
            uncounted.fetch_max(allocated - counted_beside_pages(&pages) as isize, Relaxed);
            Ok(batch)
        })
    };
    let input = || watch(Batches::from_batches(batch_at(0).schema(), (0..400_000).step_by(2000).map(batch_at)));
    HEAP.reset_peak_usage();
    watch(job(&pages, &input).unwrap()).drain(&Driver::new(threads), &mut Discard).unwrap();

    assert!(pages.stats().page_reads > 0, "the {name} did not spill");
    let uncounted = uncounted.load(Relaxed);
    assert!(
        (isize::MIN + 1..=0).contains(&uncounted),
        "the {name} held {uncounted} bytes that the ledger did not count"
    );
    // Spans could hide heap memory in the sum above, so the heap also keeps to the workers' scratch by itself.
    let peak = HEAP.peak_usage() - baseline;
    assert!(peak <= threads * (MIB + MIB / 4), "the {name} had {peak} bytes on the heap of {threads} threads");
}
