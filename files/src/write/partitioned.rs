//! Output as a folder, with a folder inside for each value of some columns.
//!
//! The rows are sorted by those columns first, so one file is open at a time, however many values there are. The folder
//! has a hidden name until it is complete.

use std::collections::HashMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pagestore_rows::arrow::array::{ArrayRef, RecordBatch};
use pagestore_rows::arrow::compute::partition;
use pagestore_rows::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use pagestore_rows::pagestore::Grant;
use pagestore_rows::types::{find_column, has_categories, value_type};
use pagestore_rows::{Batches, BufferManager, Driver, Error, Result};
use pagestore_sort::Sort;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::draft::{folder_of, hidden_names};
use super::target::{Target, failure};
use super::{Style, TableSink, formatter};
use crate::labels::UNORDERED;
use crate::types::metadata::for_some_rows;
use crate::{Compression, hive};

/// What a sort is sure to be admitted with. It is held from the start, so that a refusal comes before any work.
const SORT_BYTES: usize = 6 << 20;

pub(super) struct PartitionedOutput {
    pages: BufferManager,
    path: PathBuf,
    style: Style,
    schema: SchemaRef,
    /// The positions of the columns that are in the folders' names, and of those that are in the files.
    keys: Vec<usize>,
    others: Vec<usize>,
    file_schema: SchemaRef,
    /// Nothing, if rows with the same keys come together anyway.
    for_sort: Option<Grant>,
    /// Holds the memory of the first file, which the operators would otherwise take.
    placeholder: Box<dyn TableSink>,
    pub(super) draft: TempDir,
}

impl PartitionedOutput {
    pub(super) fn new(
        pages: &BufferManager,
        path: PathBuf,
        mut style: Style,
        schema: SchemaRef,
        columns: &[String],
    ) -> Result<Self> {
        let keys = columns.iter().map(|name| find_column(&schema, name)).collect::<Result<Vec<_>>>()?;
        keys.iter().try_for_each(|&key| expect_plain(schema.field(key)))?;
        let others: Vec<usize> = (0..schema.fields().len()).filter(|column| !keys.contains(column)).collect();
        if others.is_empty() || others.len() + keys.len() != schema.fields().len() {
            return Err(Error::Invalid("to partition by columns, name each once, and leave one for the files".into()));
        }
        if path.symlink_metadata().is_ok() && !path.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(failure(
                &path,
                "it exists, and a partitioned output replaces nothing: remove it, or choose another name",
            ));
        }
        let is_clustered = style
            .order
            .get(..columns.len())
            .is_some_and(|first| columns.iter().all(|name| first.iter().any(|(key, _)| key == name)));
        style.order.retain(|(key, _)| !columns.contains(key));

        // A folder's name does not say whether `1` is a number.
        let types: HashMap<_, _> = keys
            .iter()
            .map(|&key| schema.field(key))
            .map(|key| {
                (
                    key.name(),
                    format!("{}{}", if has_categories(key) { hive::ORDERED } else { "" }, value_type(key.data_type())),
                )
            })
            .collect();
        let mut file_schema = (*for_some_rows(&schema.project(&others)?)).clone();
        file_schema.metadata.insert(hive::TYPES_KEY.into(), serde_json::json!(types).to_string());
        let file_schema = Arc::new(file_schema);

        let placeholder = style.open(pages, Target::stream(path.clone(), Box::new(io::sink())), &file_schema)?;
        let for_sort = (!is_clustered).then(|| pages.grant(SORT_BYTES)).transpose()?;
        let path = fs::canonicalize(&path).unwrap_or(path);
        let draft = hidden_names().permissions(fs::Permissions::from_mode(0o777)).tempdir_in(folder_of(&path));
        let draft = draft.map_err(|error| failure(&path, error))?;
        Ok(Self { pages: pages.clone(), path, style, schema, keys, others, file_schema, for_sort, placeholder, draft })
    }

    pub(super) fn write(self, driver: &Driver, mut batches: Batches) -> Result<()> {
        let Self { pages, path, style, schema, keys, others, file_schema, for_sort, placeholder, mut draft } = self;
        if let Some(grant) = for_sort {
            drop(grant);
            batches = clustered(&pages, batches, &keys)?;
        }
        let given = Arc::new(batches.schema().project(&others)?);
        let mut runs = Runs {
            batches: batches.driven_by(driver.clone()),
            schema: schema.clone(),
            keys,
            others,
            waiting: Vec::new(),
            error: None,
        };
        let mut next = runs.next_folder();
        drop(placeholder);

        let write_file = |file: &Path, schema: &SchemaRef, rows: Batches| {
            let mut sink = style.open(&pages, Target::file(file.into())?, schema)?;
            rows.drain(driver, &mut *sink)?;
            sink.close()?.commit()
        };
        if next.is_none() && runs.error.is_none() {
            // Without rows, one file keeps the columns.
            let file = new_file(draft.path(), Path::new(""), &style).map_err(|error| failure(&path, error))?;
            write_file(&file, &schema, Batches::from_batches(schema.clone(), []))?;
        }
        let runs = Arc::new(Mutex::new(runs));
        while let Some(folder) = next {
            let file = new_file(draft.path(), &folder, &style).map_err(|error| failure(&path.join(&folder), error))?;
            let shared = runs.clone();
            let rows = std::iter::from_fn(move || shared.lock().next_in(&folder));
            let outcome = write_file(&file, &file_schema, Batches::from_batches(given.clone(), rows));
            // A failure of the job cancels the writer too, and says more.
            outcome.map_err(|error| match error {
                Error::Cancelled => runs.lock().drain_error().unwrap_or(error),
                Error::Write { source, .. } => failure(&path, source),
                other => other,
            })?;
            next = runs.lock().next_folder();
        }
        runs.lock().error.take().map_or(Ok(()), Err)?;
        fs::rename(draft.path(), &path).map_err(|error| failure(&path, error))?;
        draft.disable_cleanup(true);
        Ok(())
    }
}

fn expect_plain(field: &Field) -> Result<()> {
    use DataType::*;
    match value_type(field.data_type()) {
        Boolean | Null | Date32 | Date64 | Timestamp(..) | Time32(_) | Time64(_) => Ok(()),
        other if other.is_string() || other.is_numeric() => Ok(()),
        _ => Err(Error::UnsupportedType {
            column: field.name().clone(),
            data_type: field.data_type().clone(),
            reason: "a folder's name holds only a string, a number, a truth value, a date or a time".into(),
        }),
    }
}

/// `batches` with equal keys together, and otherwise in their order. Any order of the keys will do.
fn clustered(pages: &BufferManager, batches: Batches, keys: &[usize]) -> Result<Batches> {
    let mut fields: Vec<Field> = batches.schema().fields().iter().map(|field| (**field).clone()).collect();
    fields.iter_mut().for_each(|field| _ = field.metadata_mut().remove(UNORDERED.key()));
    let sort = Sort::by(keys.iter().map(|&key| fields[key].name().clone())).stable();
    sort.run(pages, batches.map_batches(Arc::new(Schema::new(fields)), Ok))
}

/// The name of the next file in `folder`, which is made. A signal's handler may have removed `root`, so that is not.
fn new_file(root: &Path, folder: &Path, style: &Style) -> io::Result<PathBuf> {
    let mut path = root.to_owned();
    for name in folder {
        path.push(name);
        fs::create_dir(&path)
            .or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })?;
    }
    let packing = match style.compression {
        Compression::Gzip if style.format.is_text() => ".gz",
        Compression::Zstd if style.format.is_text() => ".zst",
        _ => "",
    };
    // A folder comes up again where keys are equal but not alike, as -0.0 and 0.0 are.
    let files = path.read_dir()?.count();
    Ok(path.join(format!("part-{files}.{}{packing}", style.format.extension())))
}

/// The rows of a stream, cut wherever their folder changes.
struct Runs {
    batches: Batches,
    schema: SchemaRef,
    keys: Vec<usize>,
    others: Vec<usize>,
    /// The rest of the latest batch, last run first.
    waiting: Vec<(PathBuf, RecordBatch)>,
    error: Option<Error>,
}

impl Runs {
    /// Nothing at the end of the stream, or after an error.
    fn next_folder(&mut self) -> Option<PathBuf> {
        while self.waiting.is_empty() && self.error.is_none() {
            self.error = self.batches.next()?.and_then(|batch| self.cut(&batch)).err();
        }
        self.waiting.last().filter(|_| self.error.is_none()).map(|(folder, _)| folder.clone())
    }

    fn next_in(&mut self, folder: &Path) -> Option<RecordBatch> {
        self.next_folder().filter(|next| next == folder).and_then(|_| self.waiting.pop()).map(|(_, rows)| rows)
    }

    fn drain_error(&mut self) -> Option<Error> {
        self.error.take().or_else(|| self.batches.find_map(Result::err))
    }

    fn cut(&mut self, batch: &RecordBatch) -> Result<()> {
        let keys: Vec<ArrayRef> = self.keys.iter().map(|&key| batch.column(key).clone()).collect();
        let mut columns = Vec::new();
        for (&key, array) in self.keys.iter().zip(&keys) {
            let field = self.schema.field(key);
            columns.push((field.name(), formatter(field, array)?, array.logical_nulls()));
        }
        let rows = batch.project(&self.others)?;
        for run in partition(&keys)?.ranges().into_iter().rev() {
            let mut folder = PathBuf::new();
            for (name, values, nulls) in &columns {
                let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(run.start));
                let value = is_valid.then(|| values.value(run.start).try_to_string()).transpose()?;
                folder.push(hive::folder_name(name, value.as_deref()));
            }
            self.waiting.push((folder, rows.slice(run.start, run.len())));
        }
        Ok(())
    }
}
