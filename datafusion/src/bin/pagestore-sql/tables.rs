//! Makes files known to DataFusion, whose own readers then read them.

use std::path::{Path, PathBuf};

use datafusion::common::TableReference;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::prelude::{CsvReadOptions, ParquetReadOptions, SessionContext};
use pagestore_files::Format;
use pagestore_files::internal::files_under;
use url::Url;

use crate::Result;

pub async fn register(context: &SessionContext, name: &str, path: &Path) -> Result<()> {
    let fail = |error: &dyn std::fmt::Display| format!("cannot read {}: {error}", path.display());
    let whole = path.canonicalize().map_err(|error| fail(&error))?;
    let first: PathBuf =
        if whole.is_dir() { files_under(&whole).map_err(|error| fail(&error))?.remove(0) } else { path.into() };
    // As a URL, a name with `*` or `[` in it is not taken for a pattern.
    let url = if whole.is_dir() { Url::from_directory_path(&whole) } else { Url::from_file_path(&whole) };
    let url = url.map_err(|()| fail(&"it has no URL"))?;
    let last = first.extension().unwrap_or_default().to_string_lossy();
    let ending = if whole.is_dir() { format!(".{last}") } else { String::new() };
    // A name is what SQL would make of it, so that `--table Sales=...` can be written as `Sales`.
    let table = TableReference::from(name);
    let outcome = match Format::of_path(&first) {
        Some(Format::Parquet) => {
            context.register_parquet(table, url, ParquetReadOptions::new().file_extension(&ending)).await
        }
        Some(format @ (Format::Csv | Format::Tsv)) => {
            let options = CsvReadOptions::new().delimiter(if format == Format::Csv { b',' } else { b'\t' });
            let compression = last.parse().unwrap_or(FileCompressionType::UNCOMPRESSED);
            // DataFusion cuts a file at any line end, unless it is told that cells may hold some.
            let options = options.file_extension(&ending).file_compression_type(compression).newlines_in_values(true);
            context.register_csv(table, url, options).await
        }
        _ => return Err(fail(&"its name must end in .parquet, .csv or .tsv").into()),
    };
    Ok(outcome.map_err(|error| fail(&error))?)
}
