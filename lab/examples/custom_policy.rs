//! Defines an eviction policy and a victim policy, and sweeps a skewed join over them and the built-in ones.
//!
//! `cargo run --release -p pagestore-lab --example custom_policy [FOLDER]`

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use pagestore_join::{Join, JoinKey};
use pagestore_lab::sweep::Sweep;
use pagestore_rows::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use pagestore_rows::arrow::datatypes::{DataType, Field, Schema};
use pagestore_rows::pagestore::PageId;
use pagestore_rows::pagestore::eviction::{Candidate, EvictionPolicy, NEEDED_NOW};
use pagestore_rows::victim::{PartitionSummary, VictimPolicy};
use pagestore_rows::{Batches, Result};

/// Evicts from the list with the most pages in memory, which can be written in the longest pieces.
struct LongestList;

impl EvictionPolicy for LongestList {
    fn choose(&mut self, candidates: &[Candidate], wanted: usize) -> Vec<PageId> {
        // The pages of one list have the same next use.
        let mut lengths: HashMap<u64, usize> = HashMap::new();
        for page in candidates.iter().filter(|page| page.next_use != NEEDED_NOW) {
            *lengths.entry(page.next_use).or_default() += 1;
        }
        let mut pages = candidates.to_vec();
        pages.sort_by_key(|page| Reverse((lengths.get(&page.next_use), page.next_use, page.used_at)));
        pages.iter().take(wanted).map(|page| page.page).collect()
    }
}

/// Gives up the most typical partition. An unusually large one probably holds keys that are often probed.
struct Typical;

impl VictimPolicy for Typical {
    fn choose(&self, kept: &[PartitionSummary]) -> Vec<usize> {
        let mean = kept.iter().map(|partition| partition.rows).sum::<usize>() / kept.len();
        let typical = kept.iter().min_by_key(|partition| partition.rows.abs_diff(mean));
        typical.map(|partition| partition.index).into_iter().collect()
    }
}

fn main() -> Result<()> {
    let folder = std::env::args_os().nth(1).map_or_else(|| PathBuf::from("results/custom_policy"), PathBuf::from);
    let measurements = Sweep::over([16 << 20, 32 << 20])
        .eviction_policy("longest-list", || Box::new(LongestList))
        .victim_policy("typical", || Arc::new(Typical))
        .built_in(&["planned", "lru"], &["most-spilled", "largest"])?
        .repeats(1)
        .run(&folder, |run| {
            let items = table(["order", "item"], 4_000_000, |row| row * 7919 % 2_000_000);
            // One order in twenty is a copy of one of a few, which nobody asks for.
            let orders = table(["id", "price"], 2_000_000, |row| if row % 20 == 0 { -(row % 7) - 1 } else { row });
            let join = Join::on([JoinKey::new("order", "id")]).victim_policy(run.victim_policy());
            Ok(join.run(run.pages(), run.counted(items), run.counted(orders))?.into())
        })?;

    for run in measurements {
        let spilled = run.stats.spill_bytes_written >> 20;
        println!("{:<66}{:>6.2} s {spilled:>5} MiB spilled", run.point.to_string(), run.seconds);
    }
    println!("All answers agree. The results and plots are in {}.", folder.display());
    Ok(())
}

/// A column of keys and a column of row numbers.
fn table(names: [&str; 2], rows: i64, key: fn(i64) -> i64) -> Batches {
    let schema = Arc::new(Schema::new(names.map(|name| Field::new(name, DataType::Int64, false)).to_vec()));
    let batch_schema = schema.clone();
    let batches = (0..rows).step_by(8192).map(move |start| {
        let numbers = start..rows.min(start + 8192);
        let columns = [Int64Array::from_iter_values(numbers.clone().map(key)), Int64Array::from_iter_values(numbers)];
        RecordBatch::try_new(batch_schema.clone(), columns.map(|column| Arc::new(column) as ArrayRef).to_vec()).unwrap()
    });
    Batches::from_batches(schema, batches).with_row_count_hint(rows as u64)
}
