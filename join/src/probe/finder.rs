//! Finds the first row of the table that has each probe row's key.
//!
//! | the keys are | what is looked up |
//! |---|---|
//! | a dictionary | each of its entries, once for all the batches that share it |
//! | integers, and the table is dense | their places in an array |
//! | in runs | the hash of the first of each |
//! | any others | their hashes |

use std::slice;

use pagestore_rows::arrow::array::{AnyDictionaryArray, Array, ArrayRef, AsArray};
use pagestore_rows::arrow::compute::cast;
use pagestore_rows::convert::Stage;
use pagestore_rows::cpu::gather;
use pagestore_rows::hash::{Guess, HashIndex, Indexed, LOOKUPS_AT_ONCE, Lookups, Runs, partition_of};
use pagestore_rows::row::{Row, RowFinder, RowId, Rows};
use pagestore_rows::types::value_type;
use pagestore_rows::{Offsets, Result};
use pagestore_sort::RowSort;

use crate::build::{Lookup, NO_ROW, Region, Table};
use crate::join::Technique;
use crate::plan::Plan;

/// A dictionary that comes again is looked up if it has up to so many entries for each row of a batch.
const MAX_ENTRIES_PER_ROW: usize = 16;

/// For keys that are columns.
pub(super) struct Finder<'a> {
    plan: &'a Plan,
    pub(super) keys: Stage,
    pub(super) rows: RowLookups,
    hashes: Vec<u64>,
    places: Vec<u32>,
    /// The last dictionary, and the first row for each of its entries once those are known.
    dictionary: Option<(ArrayRef, Option<Vec<RowId>>)>,
}

/// For keys that are rows.
#[derive(Default)]
pub(crate) struct RowLookups(Lookups);

impl<'a> Finder<'a> {
    pub(super) fn new(plan: &'a Plan, keys: Stage) -> Self {
        Self { plan, keys, rows: RowLookups::default(), hashes: Vec::new(), places: Vec::new(), dictionary: None }
    }

    /// Appends the first row for each of `keys` to `firsts`, or [`NO_ROW`]. The `table` is always the same.
    pub(super) fn find(&mut self, table: &Table<'_>, keys: &[ArrayRef], firsts: &mut Vec<RowId>) -> Result<()> {
        if let [key] = keys
            && let Some(dictionary) = key.as_any_dictionary_opt()
            && self.find_by_entries(table, dictionary, firsts)?
        {
            return Ok(());
        }
        if let Lookup::Dense(offsets, array) = table.lookup {
            return self.find_in_array(&keys[0], offsets, array, firsts);
        }
        let Some(runs) = self.plan.uses(Technique::Runs).then(|| Runs::of(keys)).flatten() else {
            return self.find_by_hash(table, keys, firsts);
        };
        let mut of_runs = Vec::new();
        self.find_by_hash(table, &runs.first_rows(keys)?, &mut of_runs)?;
        runs.expand(0, &of_runs, firsts);
        Ok(())
    }

    /// Returns whether that pays.
    fn find_by_entries(
        &mut self,
        table: &Table<'_>,
        keys: &dyn AnyDictionaryArray,
        firsts: &mut Vec<RowId>,
    ) -> Result<bool> {
        let (entries, nulls) = (keys.values(), keys.keys().nulls());
        let matches_nulls = self.plan.join.are_nulls_equal && nulls.is_some();
        if !self.plan.uses(Technique::Dictionaries) || entries.is_empty() || matches_nulls {
            return Ok(false);
        }
        let last = self.dictionary.take().filter(|(last, _)| last.to_data().ptr_eq(&entries.to_data()));
        let most = keys.len() * if last.is_some() { MAX_ENTRIES_PER_ROW } else { 1 };
        let mut of_entries = last.and_then(|(_, of_entries)| of_entries);
        if of_entries.is_none() && entries.len() <= most {
            self.find(table, slice::from_ref(entries), of_entries.insert(Vec::new()))?;
        }
        let (_, Some(of_entries)) = self.dictionary.insert((entries.clone(), of_entries)) else { return Ok(false) };
        let start = firsts.len();
        firsts.extend(keys.normalized_keys().into_iter().map(|key| of_entries[key]));
        if let Some(nulls) = nulls {
            (!nulls.inner()).set_indices().for_each(|row| firsts[start + row] = NO_ROW);
        }
        Ok(true)
    }

    fn find_in_array(
        &mut self,
        key: &ArrayRef,
        offsets: Offsets,
        array: &[u32],
        firsts: &mut Vec<RowId>,
    ) -> Result<()> {
        offsets.places(&cast(key, value_type(key.data_type()))?, &mut self.places);
        let start = firsts.len();
        gather(array, &self.places, firsts).expect("the array has every place");
        firsts[start..].iter_mut().for_each(|first| *first = first.wrapping_sub(1));
        Ok(())
    }

    fn find_by_hash(&mut self, table: &Table<'_>, keys: &[ArrayRef], firsts: &mut Vec<RowId>) -> Result<()> {
        self.keys.for_each_chunk(keys, keys[0].len(), |rows, _| {
            self.plan.join.hasher.hash(rows, &mut self.hashes);
            self.rows.find(table, rows, &self.hashes, firsts);
            Ok(())
        })
    }
}

impl RowLookups {
    /// Like [`Finder::find`]. A hashed table needs the `hashes` of the keys.
    pub(crate) fn find(&mut self, table: &Table<'_>, keys: Rows<'_>, hashes: &[u64], firsts: &mut Vec<RowId>) {
        let start = firsts.len();
        firsts.resize(start + keys.len(), NO_ROW);
        let firsts = &mut firsts[start..];
        match &table.lookup {
            Lookup::Hashed(regions) => {
                let chunks = keys.chunks(LOOKUPS_AT_ONCE).zip(hashes.chunks(LOOKUPS_AT_ONCE));
                for ((keys, hashes), firsts) in chunks.zip(firsts.chunks_mut(LOOKUPS_AT_ONCE)) {
                    self.find_by_hash(table, regions, (keys, hashes), firsts);
                }
            }
            Lookup::Sorted(sorted, build, probe) => find_by_merge(table, sorted, (build, probe), keys, firsts),
            Lookup::Dense(..) => {
                unreachable!("only a table of all partitions is dense, and no row is made to probe it")
            }
        }
    }

    fn find_by_hash(
        &mut self,
        table: &Table<'_>,
        regions: &[Region<'_>],
        (keys, hashes): (Rows<'_>, &[u64]),
        firsts: &mut [RowId],
    ) {
        let indexed = Regions { regions, rows: table.rows.finder() };
        let table_bytes = table.rows.len() * (table.rows.layout().row_bytes() + HashIndex::BYTES_PER_KEY);
        // Most rows are settled by the first entry whose tag matches. The others get a full lookup.
        self.0.run(indexed, table_bytes, keys, hashes);
        self.0.found.iter().for_each(|&(probe, id)| firsts[probe as usize] = id);
        for &probe in &self.0.doubtful {
            let hash = hashes[probe as usize];
            let key = keys.get(probe as usize).key();
            let Region { index, first_id } = indexed.region_of(hash);
            let id = index.find(hash, |id| indexed.row(first_id + id).key() == key);
            firsts[probe as usize] = id.map_or(NO_ROW, |id| first_id + id);
        }
    }
}

/// Where both sides are sorted. `sorted` has the first row of each of the table's keys, in order.
fn find_by_merge(
    table: &Table<'_>,
    sorted: &[RowId],
    sorts: (&RowSort, &RowSort),
    keys: Rows<'_>,
    firsts: &mut [RowId],
) {
    let Some(first_key) = keys.iter().next() else { return };
    let (build, probe) = sorts;
    let compare = |id: RowId, key| build.compare(table.rows.finder().get(id), probe, key);
    // Search for where the keys begin, and from there step through both.
    let mut at = sorted.partition_point(|&id| compare(id, first_key).is_lt());
    for (key, first) in keys.iter().zip(firsts) {
        at += sorted[at..].iter().take_while(|&&id| compare(id, key).is_lt()).count();
        *first = sorted.get(at).copied().filter(|&id| compare(id, key).is_eq()).unwrap_or(NO_ROW);
    }
}

#[derive(Clone, Copy)]
struct Regions<'a> {
    regions: &'a [Region<'a>],
    rows: RowFinder<'a>,
}

impl<'a> Regions<'a> {
    #[inline(always)]
    fn region_of(self, hash: u64) -> &'a Region<'a> {
        &self.regions[partition_of(hash, self.regions.len())]
    }
}

impl<'a> Indexed<'a> for Regions<'a> {
    #[inline(always)]
    fn prefetch_bin(self, hash: u64) {
        self.region_of(hash).index.prefetch(hash);
    }

    #[inline(always)]
    fn guess(self, hash: u64) -> Guess {
        let Region { index, first_id } = self.region_of(hash);
        let guess = index.guess(hash);
        Guess { id: first_id + guess.id, ..guess }
    }

    #[inline(always)]
    fn prefetch_row(self, id: RowId) {
        self.rows.prefetch(id);
    }

    #[inline(always)]
    fn row(self, id: RowId) -> Row<'a> {
        self.rows.get(id)
    }
}
