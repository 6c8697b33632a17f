//! Makes files known to DataFusion. It reads Parquet itself, and gets a Parquet copy of anything else.
//!
//! Its own CSV reader knows one dialect, and would take a title for the header or a row of semicolons for one cell.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use datafusion::arrow::datatypes::DataType;
use datafusion::common::TableReference;
use datafusion::prelude::{ParquetReadOptions, SessionContext};
use pagestore_files::internal::{JobInput, files_under};
use pagestore_files::{Format, Input, Output};
use pagestore_rows::internal::printable;
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};
use url::Url;

use crate::Result;
use crate::resources::Resources;

/// Holds the copies until it is dropped.
pub struct Tables {
    copies: Option<TempDir>,
}

impl Tables {
    pub fn register(tables: &[(String, PathBuf)], context: &SessionContext, resources: &Resources) -> Result<Self> {
        let mut registered = Self { copies: None };
        for (number, (name, path)) in tables.iter().enumerate() {
            let fail = |error: &dyn std::fmt::Display| format!("cannot read {}: {error}", path.display());
            let files =
                if path.is_dir() { files_under(path).map_err(|error| fail(&error))? } else { vec![path.clone()] };
            let mut parquet = path.clone();
            if !files.iter().all(|file| is_plain_parquet(file)) {
                parquet = registered.folder(resources)?.join(format!("{number}.parquet"));
                copy_as_parquet(path, &parquet, resources)?;
            }
            let whole = parquet.canonicalize().map_err(|error| fail(&error))?;
            // As a URL, a name with `*` or `[` in it is not taken for a pattern.
            let url = if whole.is_dir() { Url::from_directory_path(&whole) } else { Url::from_file_path(&whole) };
            let url = url.map_err(|()| fail(&"it has no URL"))?;
            let ending = files[0].extension().filter(|_| whole.is_dir()).unwrap_or_default().to_string_lossy();
            // A name is what SQL would make of it, so that `--table Sales=...` can be written as `Sales`.
            let (table, options) = (TableReference::from(name), ParquetReadOptions::new().file_extension(&ending));
            resources
                .runtime()
                .block_on(context.register_parquet(table, url, options))
                .map_err(|error| fail(&error))?;
        }
        Ok(registered)
    }

    fn folder(&mut self, resources: &Resources) -> Result<&Path> {
        let copies = self.copies.take().map_or_else(|| folder_that_signals_remove(resources), Ok)?;
        Ok(self.copies.insert(copies).path())
    }
}

fn is_plain_parquet(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default();
    Format::of_path(&Path::new("file").with_extension(extension)) == Some(Format::Parquet)
}

fn folder_that_signals_remove(resources: &Resources) -> Result<TempDir> {
    let parent = resources.local_dir.clone().unwrap_or_else(std::env::temp_dir);
    let folder = TempDir::with_prefix_in("pagestore-", &parent)
        .map_err(|error| format!("cannot write to {}: {error}. Use another --spill-dir", parent.display()))?;
    let _inside = resources.runtime().enter();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signal, path) = (signal(kind)?, folder.path().to_owned());
        tokio::spawn(async move {
            if signal.recv().await.is_some() {
                let _ = std::fs::remove_dir_all(path);
                std::process::exit(128 + kind.as_raw_value());
            }
        });
    }
    Ok(folder)
}

fn copy_as_parquet(from: &Path, to: &Path, Resources { pages, driver, .. }: &Resources) -> Result<()> {
    let advice = "`pagestore sort` has those options, and can write Parquet";
    let copy = || {
        let mut input = Input::file(from).scan(pages, driver)?;
        // DataFusion reads numbers with a fraction as floats.
        for field in input.schema().fields() {
            if input.is_text() && matches!(field.data_type(), DataType::Decimal128(_, 1..)) {
                input = input.column_type(field.name(), DataType::Float64)?;
            }
        }
        input.warn_of_mixed_columns();
        for warning in input.warnings() {
            let _ = writeln!(io::stderr(), "warning: {} ({advice})", printable(&warning));
        }
        Output::file(to).open(pages, input.schema())?.write(driver, input.read(pages)?)
    };
    copy().map_err(|error| match error.to_string() {
        message if message.contains(" --") => format!("{message} ({advice})").into(),
        _ => error.into(),
    })
}
