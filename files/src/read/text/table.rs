//! The columns that the text files of an input have in common, and what each is found to hold.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use pagestore_rows::arrow::datatypes::DataType;
use pagestore_rows::{BufferManager, Driver, Error, Result};
use parking_lot::Mutex;

use super::csv::RowEnds;
use super::file::{SAMPLE_BYTES, WORKER_BYTES};
use super::meaning::{Habits, Meaning, Parser};
use super::passage::Passage;
use super::survey::{Notation, Survey};
use super::values::traits::FRACTION;
use super::{MOST_COLUMNS, TextFile, TextOptions};
use crate::Format;
use crate::read::contents::Contents;
use crate::read::failure;
use crate::read::room::Room;

/// The samples of many files are cut down to this together, so that opening stays quick.
const ALL_SAMPLES_BYTES: usize = 8 * SAMPLE_BYTES;
const LEAST_SAMPLE_BYTES: usize = 16 << 10;

pub(crate) struct TextTable {
    options: Arc<TextOptions>,
    first: Option<TextFile>,
    /// The files of which some rows have not been surveyed.
    sampled: Vec<TextFile>,
    pub(crate) names: Vec<String>,
    positions: HashMap<String, usize>,
    surveys: Vec<Survey>,
    habits: OnceLock<Habits>,
    declared: HashMap<usize, Meaning>,
    pub(crate) warnings: Vec<String>,
}

impl TextTable {
    pub(crate) fn new(options: &TextOptions) -> Self {
        let (first, sampled, names, positions, surveys, habits, declared, warnings) = Default::default();
        Self {
            options: Arc::new(options.clone()),
            first,
            sampled,
            names,
            positions,
            surveys,
            habits,
            declared,
            warnings,
        }
    }

    /// Opens one of `count` files, unless it is blank.
    pub(crate) fn open(
        &mut self,
        contents: Contents,
        format: Option<Format>,
        count: usize,
    ) -> Result<Option<TextFile>> {
        let Some((file, sample)) = TextFile::open(contents, format, self.options.clone())? else { return Ok(None) };
        if let Some(first) = self.first.as_ref() {
            let is_alike = first.dialect.is_some() == file.dialect.is_some();
            if !is_alike || file.places_of(&self.names).is_none() {
                let columns = |file: &TextFile| {
                    if file.dialect.is_some() { format!("the columns {:?}", file.names) } else { "JSON".into() }
                };
                let problem = format!("it has {}, but {} has {}", columns(&file), first.path.display(), columns(first));
                return Err(failure(&file.path, problem + ": the files must have the same columns"));
            }
        }
        let (mut bytes, share) = (sample.text.as_bytes(), (ALL_SAMPLES_BYTES / count).max(LEAST_SAMPLE_BYTES));
        if let Some(end) = bytes.get(..share).and_then(|start| RowEnds::new(file.dialect).last(start, 0)) {
            bytes = &bytes[..end];
        }
        self.merge(&file, Passage { file: &file, bytes, first_line: sample.first_line }.survey()?)?;
        if !sample.is_whole || bytes.len() < sample.text.len() {
            self.sampled.push(file.clone());
        }
        if sample.is_whole && file.dialect.is_some_and(|dialect| ends_in_totals(&sample.text, dialect.separator)) {
            self.warnings
                .push(format!("the last row of {} looks like totals, and counts as a row", file.path.display()));
        }
        if let Some(line) = file.header_line.filter(|_| file.is_unsure_of_header) {
            let path = file.path.display();
            self.warnings
                .push(format!("line {line} of {path} is taken for the header, under a title: --skip settles that"));
        }
        self.first.get_or_insert_with(|| file.clone());
        Ok(Some(file))
    }

    /// Surveys all rows, on as many threads as `pages` has room for.
    pub(crate) fn scan(&mut self, pages: &BufferManager, driver: &Driver) -> Result<()> {
        let (room, workers) = (Room::new(pages), driver.threads().min(pages.spare() / 2 / WORKER_BYTES).max(1));
        pages.begin_phase("finding the types");
        for file in std::mem::take(&mut self.sampled) {
            if !file.is_repeatable() {
                return Err(failure(&file.path, "a stream cannot be scanned first: save it in a file, or use --types"));
            }
            let (_held, mut chunks) =
                (pages.reserve(file.shared_bytes() + workers * WORKER_BYTES)?, file.chunks(&room)?);
            // Merging in order keeps the keys of JSON in the order in which they come up.
            let merging = Mutex::new((&mut *self, BTreeMap::new(), 0_u64));
            let chunks = std::iter::from_fn(|| chunks.next_chunk().transpose()).zip(0..);
            driver.share(0..workers, chunks, |_, (chunk, number)| {
                let columns = chunk?.of(&file).survey()?;
                let (table, waiting, next) = &mut *merging.lock();
                waiting.insert(number, columns);
                while let Some(columns) = waiting.remove(next) {
                    table.merge(&file, columns)?;
                    *next += 1;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn merge(&mut self, file: &TextFile, columns: Vec<(String, Survey)>) -> Result<()> {
        let places = file.places_of(&self.names).filter(|_| file.dialect.is_some() && !self.names.is_empty());
        if let Some(places) = places {
            self.surveys.iter_mut().zip(places).for_each(|(survey, place)| survey.merge(columns[place].1.clone()));
            return Ok(());
        }
        for (name, survey) in columns {
            let position = *self.positions.entry(name.clone()).or_insert(self.names.len());
            if position == self.names.len() {
                self.names.push(name);
                self.surveys.push(Survey::default());
            }
            self.surveys[position].merge(survey);
        }
        if self.names.len() > MOST_COLUMNS { Err(too_many_keys(&file.path)) } else { Ok(()) }
    }

    /// Puts the columns in the order of `names`, which a file with types has. Says whether they are the same columns.
    pub(crate) fn arrange(&mut self, names: Vec<String>) -> bool {
        let position_of = |name: &String| self.names.iter().position(|own| own.to_lowercase() == name.to_lowercase());
        let positions: Option<Vec<usize>> =
            names.iter().map(|name| self.positions.get(name).copied().or_else(|| position_of(name))).collect();
        let Some(positions) = positions.filter(|_| names.len() == self.names.len()) else { return false };
        self.surveys = positions.iter().map(|&position| self.surveys[position].clone()).collect();
        self.names = if self.is_json() {
            positions.iter().map(|&position| self.names[position].clone()).collect()
        } else {
            names
        };
        true
    }

    pub(crate) fn first_path(&self) -> Option<&Path> {
        self.first.as_ref().map(|file| &*file.path)
    }

    pub(crate) fn is_json(&self) -> bool {
        self.first.as_ref().is_some_and(|file| file.dialect.is_none())
    }

    /// Whether all rows have been surveyed.
    pub(crate) fn is_complete(&self) -> bool {
        self.sampled.is_empty()
    }

    /// Whether [`scan`](Self::scan) could find out more.
    pub(crate) fn can_learn_more(&self) -> bool {
        !self.sampled.is_empty() && self.sampled.iter().all(TextFile::is_repeatable)
    }

    /// How the first file was understood.
    pub(crate) fn describe(&self) -> Option<String> {
        let file = self.first.as_ref()?;
        let layout = file.dialect.map_or("JSON Lines".into(), |dialect| {
            let header = file.header_line.map_or("no header".into(), |line| format!("its header in line {line}"));
            format!("text with {:?} between cells and {header}", char::from(dialect.separator))
        });
        Some(format!("{} is read as {layout}", file.path.display()))
    }

    fn habits(&self) -> Habits {
        *self
            .habits
            .get_or_init(|| Habits::of(&self.surveys, &self.options, self.first.as_ref().and_then(|file| file.dialect)))
    }

    pub(crate) fn meaning(&self, position: usize) -> Meaning {
        self.declared.get(&position).cloned().unwrap_or_else(|| Meaning::of(&self.surveys[position], self.habits()))
    }

    /// Says whether text can spell `data_type`.
    pub(crate) fn declare(&mut self, position: usize, data_type: &DataType) -> bool {
        let meaning = Meaning::declared(data_type, &self.surveys[position], self.habits());
        meaning.map(|meaning| self.declared.insert(position, meaning)).is_some()
    }

    /// A parser for a column without values so far, which is expected to have `data_type`.
    pub(crate) fn presume(&self, position: usize, data_type: &DataType) -> Option<Parser> {
        match Meaning::declared(data_type, &self.surveys[position], self.habits())? {
            Meaning::Value(parser) => Some(parser.presumed()),
            _ => None,
        }
    }

    pub(crate) fn has_bare_json(&self, position: usize) -> bool {
        self.surveys[position].has_bare_json
    }

    /// The value that makes a column text, unless the user did.
    pub(crate) fn why_text(&self, position: usize) -> Option<String> {
        let survey = &self.surveys[position];
        let value = survey.misfit.as_ref().or(survey.telling.as_ref()).or(survey.first.as_ref());
        value.filter(|_| !self.declared.contains_key(&position)).map(ToString::to_string)
    }

    /// Whether a user could expect another order of a column than that of its characters.
    pub(crate) fn looks_typed(&self, position: usize) -> bool {
        let survey = &self.surveys[position];
        match self.meaning(position) {
            Meaning::Code(parser) => survey
                .shape(Notation::Number(parser.mark))
                .is_none_or(|shape| shape.whole[0] != shape.whole[1] || shape.has(FRACTION)),
            _ => survey.is_mostly_typed(),
        }
    }
}

pub(super) fn too_many_keys(path: &Path) -> Error {
    failure(path, format!("its objects have more than {MOST_COLUMNS} different keys, which is the limit"))
}

fn ends_in_totals(text: &str, separator: u8) -> bool {
    let is_filler =
        |character: char| character.is_whitespace() || character == char::from(separator) || character == '"';
    let last = text.trim_end_matches(is_filler).rsplit(['\n', '\r']).next().unwrap_or("");
    let word = last.trim_start_matches(is_filler).split(char::from(separator)).next().unwrap_or("");
    ["total", "totals", "grand total", "sum"]
        .iter()
        .any(|total| word.trim_matches(['"', ' ', ':']).eq_ignore_ascii_case(total))
}
