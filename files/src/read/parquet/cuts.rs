//! Cuts a row group into batches by their real bytes.
//!
//! A file's usual batch has as many rows as its averages allow. Each column is weighed for where it is heavier: by its
//! page headers, or, where values take more than their pages do, by its dictionary, lengths and levels. The blocks of
//! rows that would make too large a batch are read in smaller ones.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Encoding, Type};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;

use super::flat::{Hybrid, unpack};
use super::headers::Chunk;
use super::pages::{decoded_bytes, pages_of};
use super::thrift::{from_zigzag, leb128};
use super::{BATCH_BYTES, MAX_BATCH_BYTES};
use crate::read::shared_file::SharedFile;

/// The crate's reader starts anew for each stretch, and finds it by passing over the rows before.
const MAX_STRETCHES: usize = 16;

/// What a value takes in a batch beside its bytes: an offset or a view, and its levels.
const VALUE_BYTES: usize = 16;
const SHORT_ENTRY_BYTES: usize = 2 * VALUE_BYTES;
const LEVELS_AT_ONCE: usize = 1024;

pub(super) struct Cuts {
    usual_rows: usize,
    heavy: Vec<Range<usize>>,
    /// The most that one row of those stretches takes.
    pub(super) row_bytes: usize,
}

/// The bytes of each block of rows. A block is a usual batch.
struct Scale {
    block_rows: usize,
    group_rows: usize,
    blocks: Vec<usize>,
    /// Of the column that is being weighed: its next row, and its heaviest.
    row: usize,
    heaviest: usize,
}

impl Cuts {
    /// For a row group of so many `rows`. What is damaged weighs nothing, and is left for the decoder to name.
    pub(super) fn new<'a>(
        file: &Arc<SharedFile>,
        chunks: impl Iterator<Item = &'a ColumnChunkMetaData>,
        rows: usize,
        usual_rows: usize,
    ) -> Self {
        // A footer may claim any number of rows, and there is a number for each block.
        let block_rows = usual_rows.max(rows >> 16);
        let blocks = vec![0; rows.div_ceil(block_rows)];
        let (mut scale, mut row_bytes) = (Scale { block_rows, group_rows: rows, blocks, row: 0, heaviest: 0 }, 0_usize);
        for chunk in chunks {
            (scale.row, scale.heaviest) = (0, 0);
            scale.weigh(file, chunk);
            row_bytes = row_bytes.saturating_add(scale.heaviest);
        }
        let mut heavy: Vec<Range<usize>> = Vec::new();
        for (start, _) in (0..).step_by(block_rows).zip(scale.blocks).filter(|&(_, bytes)| bytes > MAX_BATCH_BYTES) {
            let is_full = heavy.len() == MAX_STRETCHES;
            match heavy.last_mut() {
                Some(last) if last.end == start || is_full => last.end = start + block_rows,
                _ => heavy.push(start..start + block_rows),
            }
        }
        Self { usual_rows, row_bytes: if heavy.is_empty() { 0 } else { row_bytes }, heavy }
    }

    /// `rows` in stretches, each with the number of rows in its batches.
    pub(super) fn stretches(&self, rows: Range<usize>) -> impl Iterator<Item = (Range<usize>, usize)> {
        let few_rows = (BATCH_BYTES / self.row_bytes.max(1)).clamp(1, self.usual_rows);
        let ends = self.heavy.iter().flat_map(move |heavy| [(heavy.start, self.usual_rows), (heavy.end, few_rows)]);
        let mut start = rows.start;
        ends.chain([(rows.end, self.usual_rows)]).filter_map(move |(end, batch_rows)| {
            let stretch = start..end.min(rows.end);
            start = start.max(stretch.end);
            (!stretch.is_empty()).then_some((stretch, batch_rows))
        })
    }
}

impl Scale {
    fn weigh(&mut self, file: &Arc<SharedFile>, chunk: &ColumnChunkMetaData) -> Option<()> {
        let (column, place) = (chunk.column_descr(), Chunk::of(chunk));
        let has_bytes = column.physical_type() == Type::BYTE_ARRAY;
        let is_repeated = column.max_rep_level() > 0;
        // Only a column at the top becomes views into its dictionary.
        let copies_entries = has_bytes && (is_repeated || column.path().parts().len() > 1);
        let has_prefixes = has_bytes && chunk.encodings().any(|encoding| encoding == Encoding::DELTA_BYTE_ARRAY);

        if has_prefixes || is_repeated && (has_bytes || decoded_bytes(chunk) > BATCH_BYTES) {
            return self.weigh_pages(file, chunk, copies_entries);
        }
        let longest_entry = || entry_lengths(&pages_of(file, chunk).ok()?.next()?.ok()?).max();
        let longest_entry = copies_entries.then(longest_entry).flatten().unwrap_or(0) as usize;
        if !has_bytes || place.is_small() {
            self.add(self.group_rows, longest_entry.max(decoded_bytes(chunk) / self.group_rows.max(1)));
            return Some(());
        }
        // A page's own bytes are in the budget already, so its average will do.
        for header in place.headers(file).filter(|header| !header.is_dictionary) {
            self.add(header.values, longest_entry.max(header.bytes / header.values.max(1)));
        }
        Some(())
    }

    fn weigh_pages(&mut self, file: &Arc<SharedFile>, chunk: &ColumnChunkMetaData, copies_entries: bool) -> Option<()> {
        let column = chunk.column_descr();
        let (mut entries, mut open_row) = (Vec::new(), None);
        for page in pages_of(file, chunk).ok()? {
            let page = page.ok()?;
            if page.is_dictionary_page() {
                entries = if copies_entries { entry_lengths(&page).collect() } else { Vec::new() };
                continue;
            }
            let count = page.num_values() as usize;
            let [repetitions, definitions, values] = split(&page, column.max_rep_level(), column.max_def_level())?;
            let is_coded = matches!(page.encoding(), Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY);
            let own_bytes = match page.encoding() {
                _ if is_coded => entries.iter().max().map_or(0, |&longest| longest as usize),
                Encoding::DELTA_BYTE_ARRAY => longest_with_prefix(&values, count)?,
                _ => values.len() / count.max(1),
            };
            let value_bytes = VALUE_BYTES.max(own_bytes).max(column.type_length().max(0) as usize);
            if column.max_rep_level() == 0 {
                self.add(count, value_bytes);
                continue;
            }
            // One long entry would count for every value of a list, so then each value is looked up.
            let mut codes = None;
            if is_coded && own_bytes > SHORT_ENTRY_BYTES {
                let definitions = levels(definitions, column.max_def_level())?;
                codes = Some((definitions, Hybrid::new(values.slice(1.min(values.len())..), *values.first()?)?));
            }
            let mut repetitions = levels(repetitions, column.max_rep_level())?;
            let (mut some, mut sizes) = ([0; LEVELS_AT_ONCE], [value_bytes; LEVELS_AT_ONCE]);
            for done in (0..count).step_by(LEVELS_AT_ONCE) {
                let some = &mut some[..LEVELS_AT_ONCE.min(count - done)];
                if let Some((definitions, codes)) = &mut codes {
                    definitions.read(some)?;
                    look_up(some, column.max_def_level() as u32, (codes, &entries), &mut sizes)?;
                }
                // A row starts at each level of zero, and may go on in the next page.
                repetitions.read(some)?;
                for (&level, &size) in some.iter().zip(&sizes) {
                    open_row.take_if(|_| level == 0).into_iter().for_each(|bytes| self.add(1, bytes));
                    open_row = Some(open_row.unwrap_or(0_usize).saturating_add(size));
                }
            }
        }
        open_row.map(|bytes| self.add(1, bytes))
    }

    /// The next `rows` take so many `bytes_each`.
    fn add(&mut self, rows: usize, bytes_each: usize) {
        self.heaviest = self.heaviest.max(bytes_each);
        let end = self.group_rows.min(self.row + rows);
        while self.row < end {
            let block = self.row / self.block_rows;
            let count = end.min((block + 1) * self.block_rows) - self.row;
            self.blocks[block] = self.blocks[block].saturating_add(count.saturating_mul(bytes_each));
            self.row += count;
        }
    }
}

/// Of a dictionary of bytes. Any other page has none.
fn entry_lengths(page: &Page) -> impl Iterator<Item = u32> {
    let mut rest = if page.is_dictionary_page() { &page.buffer()[..] } else { &[] };
    std::iter::from_fn(move || {
        let (&length, after) = rest.split_first_chunk()?;
        rest = after.get(u32::from_le_bytes(length) as usize..)?;
        Some(u32::from_le_bytes(length))
    })
}

/// Gives `sizes` the bytes of the values with these `definitions`. Only one at the `deepest` level has a code.
fn look_up(
    definitions: &[u32],
    deepest: u32,
    (codes, entries): (&mut Hybrid, &[u32]),
    sizes: &mut [usize],
) -> Option<()> {
    let mut some = [0; LEVELS_AT_ONCE];
    codes.read(&mut some[..definitions.iter().filter(|&&level| level == deepest).count()])?;
    let mut some = some.into_iter();
    for (size, &level) in sizes.iter_mut().zip(definitions) {
        let length = if level == deepest { *entries.get(some.next()? as usize)? } else { 0 };
        *size = VALUE_BYTES.max(length as usize);
    }
    Some(())
}

fn levels(bytes: Bytes, greatest: i16) -> Option<Hybrid> {
    Hybrid::new(bytes, greatest.checked_ilog2()? as u8 + 1)
}

/// The repetition levels of a data page, its definition levels, and its values.
fn split(page: &Page, max_repetition: i16, max_definition: i16) -> Option<[Bytes; 3]> {
    let mut rest = page.buffer().clone();
    let mut take = |is_there: bool, stated: Option<u32>| {
        let (start, length) = match stated {
            Some(length) => (0, length),
            None if is_there => (4, u32::from_le_bytes(*rest.first_chunk()?)),
            None => (0, 0),
        };
        (start + length as usize <= rest.len()).then(|| rest.split_to(start + length as usize).slice(start..))
    };
    let stated = match *page {
        Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
            Some((rep_levels_byte_len, def_levels_byte_len))
        }
        _ => None,
    };
    let repetitions = take(max_repetition > 0, stated.map(|lengths| lengths.0))?;
    let definitions = take(max_definition > 0, stated.map(|lengths| lengths.1))?;
    Some([repetitions, definitions, rest])
}

/// A bound on up to `count` values, which are stored as the lengths of their prefixes, of their rests, and those rests.
fn longest_with_prefix(mut values: &[u8], count: usize) -> Option<usize> {
    let page_bytes = values.len();
    Some((greatest_of_deltas(&mut values, count)? + greatest_of_deltas(&mut values, count)?).min(page_bytes))
}

/// Takes up to `most` numbers in DELTA_BINARY_PACKED off the front of `bytes`.
///
/// ```text
/// | block size | miniblocks in a block | count | first value |   then for each block:
/// | least difference | the width of each miniblock | each difference less the least, packed |
/// ```
fn greatest_of_deltas(bytes: &mut &[u8], most: usize) -> Option<usize> {
    let number = |bytes: &mut &[u8]| leb128(|| bytes.split_off_first().copied());
    let (block_size, miniblocks, count) = (number(bytes)? as usize, number(bytes)? as usize, number(bytes)? as usize);
    let miniblock_size =
        block_size.checked_div(miniblocks).filter(|size| (1..=1 << 16).contains(size) && count <= most)?;
    let mut value = from_zigzag(number(bytes)?) as i32;
    let (mut greatest, mut left, mut differences) = (value, count.saturating_sub(1), vec![0; miniblock_size]);
    while left > 0 {
        let least = from_zigzag(number(bytes)?) as i32;
        for &width in bytes.split_off(..miniblocks)?.iter().take(left.div_ceil(miniblock_size)) {
            let packed = bytes.split_off(..miniblock_size * usize::from(width) / 8).filter(|_| width <= 32)?;
            let differences = &mut differences[..left.min(miniblock_size)];
            unpack(packed, width.into(), 0, differences);
            for &difference in &*differences {
                value = value.wrapping_add(least).wrapping_add(difference as i32);
                greatest = greatest.max(value);
            }
            left -= differences.len();
        }
    }
    greatest.try_into().ok()
}
