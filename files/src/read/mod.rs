//! Input files. Whatever its format, a file is a series of parts that workers decode at the same time.

mod contents;
mod folder;
mod input;
mod ipc;
mod job_input;
mod location;
mod open_input;
mod parquet;
mod parquet_pages;
mod purpose;
mod room;
mod shared_file;
mod source;
mod text;
mod vocabulary;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use pagestore_rows::arrow::array::RecordBatch;
use pagestore_rows::arrow::datatypes::SchemaRef;
use pagestore_rows::{Error, Result};

pub use self::folder::files_under;
pub use self::input::Input;
pub use self::job_input::JobInput;
pub use self::location::Location;
pub use self::open_input::OpenInput;
pub use self::purpose::Purpose;
use self::room::Room;
pub(crate) use self::source::{convert, convert_in_pieces};
use self::text::TextRequest;
pub use self::text::{DateOrder, DecimalMark, TextOptions, Unforeseen};
use self::vocabulary::{FewStrings, Vocabulary};

/// Decodes a part of a file, and passes on its batches.
type Part = Box<dyn FnOnce(&mut dyn FnMut(RecordBatch) -> Result<()>) -> Result<()> + Send>;

type Parts = Box<dyn Iterator<Item = Result<Part>> + Send>;

/// One open file, of any format.
trait TableFile: Send {
    fn row_count_hint(&self) -> Option<u64>;

    /// What is known about a column without reading it.
    fn facts(&self, _column: usize) -> ColumnFacts {
        ColumnFacts::default()
    }

    /// Adds the strings of each of `columns`, if they are known without reading its rows. Leaves the others out.
    fn add_strings(&self, _columns: Vec<(usize, FewStrings)>) -> Vec<(usize, FewStrings)> {
        Vec::new()
    }

    fn memory(&self, request: &Request) -> Result<Needs>;

    /// The parts, with the requested columns only. They come in the requested types where that is cheap.
    fn into_parts(self: Box<Self>, request: &Arc<Request>) -> Result<Parts>;
}

/// What is wanted of each file.
struct Request {
    /// The column of the file behind each field of the schema. They ascend, except in text.
    positions: Vec<usize>,
    schema: SchemaRef,
    /// One for each field that is wanted as codes.
    vocabularies: Vec<Option<Arc<Vocabulary>>>,
    text: TextRequest,
    room: Room,
}

#[derive(Clone, Copy, Default)]
struct ColumnFacts {
    has_no_nulls: bool,
    has_small_dictionaries: bool,
    /// Its decimals are stored in at most 64 bits.
    has_short_decimals: bool,
}

/// The heap memory that reading takes.
#[derive(Clone, Copy, Default)]
struct Needs {
    shared: usize,
    each_worker: usize,
}

/// Runs a call into a decoder, which panics on some damaged files.
fn guarded<T, E: std::error::Error + Send + Sync + 'static>(
    path: &Path,
    call: impl FnOnce() -> Result<T, E>,
) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(outcome) => outcome.map_err(|error| failure(path, error)),
        Err(_) => Err(failure(path, "the file is damaged")),
    }
}

fn failure(path: &Path, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::Read { path: path.into(), source: source.into() }
}
