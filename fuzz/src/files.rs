//! Files. What is accepted is written as CSV, and must be read back with every row.

use std::io::{self, Cursor, Write};
use std::sync::{Arc, LazyLock, Mutex};

use pagestore_files::{DateOrder, DecimalMark, Format, Input, Location, Output, TextOptions};
use pagestore_rows::{Batches, BufferManager, Driver, Error, Result};

/// A few bytes of Arrow can declare any number of rows.
const MAX_ROWS: usize = 10_000;

static PAGES: LazyLock<BufferManager> = LazyLock::new(|| BufferManager::builder().memory(64 << 20).build().unwrap());

/// Separated text. Each bit of the first byte is an option.
pub fn csv(bytes: &[u8]) -> bool {
    let Some((bits, text)) = bytes.split_first() else { return false };
    let setters: [fn(TextOptions) -> TextOptions; 8] = [
        TextOptions::no_header,
        TextOptions::row_names,
        TextOptions::short_rows,
        TextOptions::backslash_escapes,
        TextOptions::no_quotes,
        |options| options.keep_empty_rows().skip_last(1),
        |options| options.decimal(DecimalMark::Comma).date_order(DateOrder::DayFirst),
        |options| options.encoding("shift_jis"),
    ];
    let chosen = setters.iter().enumerate().filter(|(bit, _)| bits >> bit & 1 == 1);
    comes_back(input(text, Format::Csv).text(chosen.fold(TextOptions::default(), |options, (_, set)| set(options))))
}

/// JSON Lines, or an array of objects.
pub fn json(bytes: &[u8]) -> bool {
    comes_back(input(bytes, Format::JsonLines))
}

/// Arrow's file format or its stream format.
pub fn ipc(bytes: &[u8]) -> bool {
    comes_back(input(bytes, if bytes.starts_with(b"ARROW1") { Format::Arrow } else { Format::ArrowStream }))
}

fn input(bytes: &[u8], format: Format) -> Input {
    Input::file(Location::stream("input", Cursor::new(bytes.to_vec()))).format(format)
}

fn comes_back(given: Input) -> bool {
    let (rows, text) = match copy(given, Format::Csv) {
        Ok(copied) => copied,
        Err(Error::Worker(panic)) => panic!("{panic}"),
        Err(_) => return false,
    };
    // It may be refused, for example if its last row looks like totals.
    match copy(input(&text, Format::Csv), Format::JsonLines) {
        Ok((again, _)) => assert_eq!(again, rows, "{:?}", String::from_utf8_lossy(&text)),
        Err(error) => assert!(!matches!(error, Error::Worker(_)), "{error}"),
    }
    true
}

/// How many rows `input` has, and its bytes in `format`.
fn copy(input: Input, format: Format) -> Result<(usize, Vec<u8>)> {
    let input = input.open()?;
    let (schema, mut batches, mut rows) = (input.schema(), Vec::new(), 0);
    for batch in input.read(&PAGES)?.driven_by(Driver::new(1)) {
        let batch = batch?;
        rows += batch.num_rows();
        if rows > MAX_ROWS {
            return Err(Error::Cancelled);
        }
        batches.push(batch);
    }
    Ok((rows, written(Batches::from_batches(schema, batches), format)?))
}

pub(crate) fn written(batches: Batches, format: Format) -> Result<Vec<u8>> {
    let bytes = Shared::default();
    let output = Output::stream("output", bytes.clone()).format(format).open(&PAGES, batches.schema())?;
    output.write(&Driver::new(1), batches)?;
    Ok(std::mem::take(&mut bytes.0.lock().unwrap()))
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Vec<u8>>>);

impl Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
