//! Which files to read, and finding out what they are.

use std::path::PathBuf;
use std::sync::Arc;

use pagestore_rows::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use pagestore_rows::{BufferManager, Driver, Error, Result};

use super::contents::Contents;
use super::ipc::IpcFile;
use super::parquet::ParquetFile;
use super::text::TextTable;
use super::{Location, OpenInput, TableFile, TextOptions, failure, folder};
use crate::Format;

/// Which files to read, and how.
///
/// A file's format is known by its first bytes, or else by its name. Any format may be compressed with gzip or zstd.
#[derive(Clone, Debug)]
#[must_use]
pub struct Input {
    locations: Vec<Location>,
    format: Option<Format>,
    text: TextOptions,
    temporary_dir: Option<PathBuf>,
}

/// What opening has found so far.
struct Found {
    files: Vec<Box<dyn TableFile>>,
    /// The first file that has types, and the schema that all such files have in common.
    typed: Option<(PathBuf, SchemaRef)>,
    text: TextTable,
}

impl Input {
    /// One file, stream or folder. A folder stands for the files under it whose names say their format.
    pub fn file(location: impl Into<Location>) -> Self {
        Self::files([location])
    }

    /// Files, streams or folders with the same columns, one after the other.
    pub fn files(locations: impl IntoIterator<Item = impl Into<Location>>) -> Self {
        let locations = locations.into_iter().map(Into::into).collect();
        Self { locations, format: None, text: TextOptions::default(), temporary_dir: None }
    }

    /// Says the format, whatever the names and the first bytes.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Says how to read text.
    pub fn text(self, options: TextOptions) -> Self {
        Self { text: options, ..self }
    }

    /// Where a Parquet or Arrow file is copied to if it is compressed or comes as a stream. The default is the
    /// system's temporary folder.
    pub fn temporary_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { temporary_dir: Some(dir.into()), ..self }
    }

    /// Looks into each file, to find the schema. The types of text are those that fit its first MiB. A later
    /// value that does not fit is an error whose source is [`Unforeseen`](crate::Unforeseen).
    ///
    /// # Errors
    /// If a file cannot be read, or if the files have different columns.
    pub fn open(&self) -> Result<OpenInput> {
        self.find()?.into_input()
    }

    /// Like [`open`](Self::open), but reads all of the text, so that the types fit every value.
    ///
    /// # Errors
    /// As for [`open`](Self::open), or if some text is a long stream.
    pub fn scan(&self, pages: &BufferManager, driver: &Driver) -> Result<OpenInput> {
        let mut found = self.find()?;
        found.text.scan(pages, driver)?;
        found.into_input()
    }

    fn find(&self) -> Result<Found> {
        let mut locations = Vec::new();
        for location in &self.locations {
            if location.is_folder() {
                let files = folder::files_under(location.name()).map_err(|error| failure(location.name(), error))?;
                locations.extend(files.into_iter().map(Location::from));
            } else {
                locations.push(location.clone());
            }
        }
        let first = locations.first().ok_or_else(|| Error::Invalid("there is no input file".into()))?;
        let mut found = Found { files: Vec::new(), typed: None, text: TextTable::new(&self.text) };
        locations.iter().try_for_each(|location| self.add(location, locations.len(), &mut found))?;
        if found.typed.is_none() && found.text.names.is_empty() {
            return Err(failure(first.name(), "it is empty, or has no columns: did the program that made it fail?"));
        }
        Ok(found)
    }

    fn add(&self, location: &Location, count: usize, found: &mut Found) -> Result<()> {
        let fail = |error| failure(location.name(), error);
        let mut contents = Contents::of(location.clone()).map_err(fail)?;
        let format = self.format.map_or_else(|| contents.format().map_err(fail), |format| Ok(Some(format)))?;
        if matches!(format, Some(Format::Parquet | Format::Arrow))
            && (contents.is_compressed() || !location.is_repeatable())
        {
            let folder = self.temporary_dir.clone().unwrap_or_else(std::env::temp_dir);
            contents = contents
                .consume()
                .and_then(|bytes| location.copy(bytes, &folder))
                .and_then(|()| Contents::of(location.clone()))
                .map_err(fail)?;
        }
        fn boxed<F: TableFile + 'static>((file, schema): (F, SchemaRef)) -> (Box<dyn TableFile>, SchemaRef) {
            (Box::new(file), schema)
        }
        let (file, schema) = match format {
            Some(Format::Parquet) => boxed(ParquetFile::open(location.clone())?),
            Some(Format::Arrow) => boxed(IpcFile::open_file(contents)?),
            Some(Format::ArrowStream) => boxed(IpcFile::open_stream(contents)?),
            _ => {
                found.files.extend(found.text.open(contents, format, count)?.map(|file| Box::new(file) as _));
                return Ok(());
            }
        };
        found.files.push(file);
        found.typed = Some(match found.typed.take() {
            Some((first, known)) => {
                let differs = |what| format!("{what} in {}: the files must have the same columns", first.display());
                let common = common_schema(&known, &schema).map_err(|what| failure(location.name(), differs(what)))?;
                (first, common)
            }
            None => (location.name().into(), schema),
        });
        Ok(())
    }
}

impl Found {
    fn into_input(mut self) -> Result<OpenInput> {
        let Some((typed_path, mut schema)) = self.typed else { return Ok(OpenInput::of_text(self.files, self.text)) };
        // Text beside files with types takes those types.
        if let Some(path) = self.text.first_path().map(PathBuf::from) {
            let fields = schema.fields();
            if !self.text.arrange(fields.iter().map(|field| field.name().clone()).collect()) {
                return Err(failure(&path, format!("it must have the same columns as {}", typed_path.display())));
            }
            if let Some(at) = (0..fields.len()).find(|&at| !self.text.declare(at, fields[at].data_type())) {
                let (name, data_type) = (fields[at].name(), fields[at].data_type());
                return Err(failure(
                    &path,
                    format!("text cannot hold {name:?} of type {data_type}: read the files apart"),
                ));
            }
            let fields: Vec<Field> = fields.iter().map(|field| (**field).clone().with_nullable(true)).collect();
            schema = Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
        }
        OpenInput::with_types(self.files, self.text, &schema)
    }
}

/// The error says how `other` differs.
fn common_schema(known: &Schema, other: &Schema) -> Result<SchemaRef, String> {
    if other.fields().len() != known.fields().len() {
        return Err(format!("it has {} columns, but there are {}", other.fields().len(), known.fields().len()));
    }
    let common = |(field, other): (&Arc<Field>, &Arc<Field>)| {
        if field.name() != other.name() || !are_alike(field.data_type(), other.data_type()) {
            let describe = |field: &Field| format!("{:?} of type {}", field.name(), field.data_type());
            return Err(format!("it has {} where there is {}", describe(other), describe(field)));
        }
        Ok((**field).clone().with_nullable(field.is_nullable() || other.is_nullable()))
    };
    let fields = known.fields().iter().zip(other.fields()).map(common).collect::<Result<Vec<_>, _>>()?;
    Ok(Arc::new(Schema::new_with_metadata(fields, known.metadata().clone())))
}

/// Writers differ in how they hold strings.
fn are_alike(a: &DataType, b: &DataType) -> bool {
    a.equals_datatype(b) || a.is_string() && b.is_string()
}
