//! Room for the copies that an encoder makes of a long value. A writer's share is only for usual batches.

use pagestore_rows::arrow::array::{Array, ArrayRef, AsArray, GenericListArray, OffsetSizeTrait, RecordBatch};
use pagestore_rows::arrow::datatypes::DataType;
use pagestore_rows::pagestore::internal::make_room;
use pagestore_rows::{BufferManager, Result, Sink, Turn, Writer};
use parking_lot::Mutex;

use super::TableSink;
use super::target::Target;

/// The copies of a value up to this size fit in what a process may take beyond the budget.
const SHORT_BYTES: usize = 2 << 20;

/// Parquet has a value in a dictionary, in statistics, and in a page before and after compression. The other formats
/// convert it, and put it into buffers that double.
const COPIES: usize = 5;

pub(super) struct LongValues {
    sink: Box<dyn TableSink>,
    room: Room,
}

struct Room {
    pages: BufferManager,
    /// One long value is encoded at a time, so that what fits does not depend on the number of threads.
    in_use: Mutex<()>,
}

struct LongWriter<'a> {
    writer: Box<dyn Writer + 'a>,
    room: &'a Room,
}

impl LongValues {
    pub(super) fn new(pages: &BufferManager, sink: Box<dyn TableSink>) -> Self {
        Self { sink, room: Room { pages: pages.clone(), in_use: Mutex::new(()) } }
    }
}

impl Sink for LongValues {
    fn writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer + '_>>> {
        let room = &self.room;
        Ok(self.sink.writers(most)?.into_iter().map(|writer| Box::new(LongWriter { writer, room }) as _).collect())
    }

    fn part_bytes(&self) -> usize {
        self.sink.part_bytes()
    }
}

impl TableSink for LongValues {
    fn close(self: Box<Self>) -> Result<Target> {
        self.sink.close()
    }
}

impl Writer for LongWriter<'_> {
    fn write(&mut self, batch: RecordBatch, turn: &Turn<'_>) -> Result<()> {
        let longest = batch.columns().iter().map(longest_value).max().unwrap_or(0);
        if longest <= SHORT_BYTES {
            return self.writer.write(batch, turn);
        }
        // Whoever has the room must not wait for another.
        turn.wait()?;
        let _alone = self.room.in_use.lock();
        let _copies = make_room(&self.room.pages, (longest - SHORT_BYTES).saturating_mul(COPIES))?;
        self.writer.write(batch, turn)
    }

    fn end_part(&mut self, turn: &Turn<'_>) -> Result<()> {
        self.writer.end_part(turn)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.writer.finish()
    }
}

/// Its bytes, or zero if the array is short. A list counts as its slots, or as its longest value.
fn longest_value(array: &ArrayRef) -> usize {
    let of_views = |views: &[u128]| views.iter().map(|&view| view as u32 as usize).max();
    let longest = match array.data_type() {
        _ if array.get_buffer_memory_size() <= SHORT_BYTES => None,
        DataType::Utf8View => of_views(array.as_string_view().views()),
        DataType::BinaryView => of_views(array.as_binary_view().views()),
        DataType::Utf8 => array.as_string::<i32>().offsets().lengths().max(),
        DataType::Binary => array.as_binary::<i32>().offsets().lengths().max(),
        DataType::LargeUtf8 => array.as_string::<i64>().offsets().lengths().max(),
        DataType::LargeBinary => array.as_binary::<i64>().offsets().lengths().max(),
        DataType::Struct(_) => array.as_struct().columns().iter().map(longest_value).max(),
        DataType::List(_) => Some(longest_list(array.as_list::<i32>())),
        DataType::LargeList(_) => Some(longest_list(array.as_list::<i64>())),
        _ => None,
    };
    longest.unwrap_or(0)
}

fn longest_list<O: OffsetSizeTrait>(lists: &GenericListArray<O>) -> usize {
    let [start, end] = [0, lists.len()].map(|row| lists.offsets()[row].as_usize());
    let values = lists.values().slice(start, end - start);
    let width = values.data_type().primitive_width().unwrap_or(size_of::<u128>());
    longest_value(&values).max(lists.offsets().lengths().max().unwrap_or(0) * width)
}
