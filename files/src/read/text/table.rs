//! The columns of all the text files of an input, and what each is found to hold.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use pagestore_rows::arrow::datatypes::DataType;
use pagestore_rows::memory::Ratio;
use pagestore_rows::{BufferManager, Driver, Error, Result};
use parking_lot::Mutex;

use super::columns::{Form, JsonCells};
use super::file::{SAMPLE_BYTES, WORKER_BYTES};
use super::meaning::{Habits, Meaning, Parser};
use super::passage::Passage;
use super::survey::{Notation, Survey};
use super::{MAX_COLUMNS, TextFile, Unforeseen, ending};
use crate::Format;
use crate::options::{DateOrder, TextOptions};
use crate::problem::{Problem, Setting, Wording};
use crate::read::contents::Contents;
use crate::read::failure;
use crate::read::oversize::OversizeGate;
use crate::spelling::traits::OTHER_DATE;
use crate::types::matching::{borrowed, places};

/// Of the spare budget, for the workers that survey all rows. The rest is for long rows, and for other jobs.
const SCANNING: Ratio = Ratio::new(1, 2);

/// The samples of many files are cut down to this together, so that opening stays quick.
const ALL_SAMPLES_BYTES: usize = 8 * SAMPLE_BYTES;
const MIN_SAMPLE_BYTES: usize = 16 << 10;

#[derive(Clone, Default)]
pub(crate) struct TextTable {
    options: Arc<TextOptions>,
    first: Option<TextFile>,
    file_count: usize,
    /// Those of all files. JSON has none.
    separators: HashSet<Option<u8>>,
    /// The files of which some rows have not been surveyed.
    sampled: Vec<TextFile>,
    pub(crate) names: Vec<String>,
    /// The same as the text spells them, once they are arranged.
    pub(crate) keys: Arc<[String]>,
    surveys: Vec<Survey>,
    habits: OnceLock<Habits>,
    declared: HashMap<usize, Meaning>,
    pub(crate) warnings: Vec<Problem>,
    pub(crate) wording: Wording,
}

impl TextTable {
    pub(crate) fn new(options: &TextOptions) -> Self {
        Self { options: Arc::new(options.clone()), ..Self::default() }
    }

    /// Opens one of `count` files, unless it is blank.
    pub(crate) fn open(
        &mut self,
        contents: Contents,
        format: Option<Format>,
        count: usize,
    ) -> Result<Option<TextFile>> {
        let Some((file, sample)) = TextFile::open(contents, format, self.options.clone())? else { return Ok(None) };
        // The later parts of a file that was split have no header, and their first rows are no names.
        if let Some(first) = self.first.as_ref().filter(|_| file.dialect.is_some() && !self.names.is_empty())
            && file.places_of(&self.names).iter().all(Option::is_none)
        {
            let problem = format!(
                "its header {:?} has no name in common with {}: give each file a header, or read the files apart",
                file.names,
                first.path.display()
            );
            return Err(failure(&file.path, problem));
        }
        let (mut bytes, share) = (sample.text.as_bytes(), (ALL_SAMPLES_BYTES / count).max(MIN_SAMPLE_BYTES));
        if let Some(end) = bytes.get(..share).and_then(|start| file.row_ends().last(start, 0)) {
            bytes = &bytes[..end];
        }
        self.merge(&file, Passage { file: &file, bytes, first_line: sample.first_line }.survey()?)?;
        if !sample.is_whole || bytes.len() < sample.text.len() {
            self.sampled.push(file.clone());
        }
        let has_totals = |dialect: super::csv::Dialect| {
            ending::totals_in(sample.text.as_bytes(), dialect.separator, &self.options).is_some()
        };
        if sample.is_whole && file.dialect.is_some_and(has_totals) {
            let path = file.path.display();
            self.warnings.push(
                Problem::new(format!("the last row of {path} looks like totals, and is kept"))
                    .remedy("{} leaves it out", [Setting::SkipLast(None)]),
            );
        }
        self.file_count += 1;
        self.separators.insert(file.dialect.map(|dialect| dialect.separator));
        self.first.get_or_insert_with(|| file.clone());
        Ok(Some(file))
    }

    /// Surveys all rows, on as many threads as `pages` has room for.
    pub(crate) fn scan(&mut self, pages: &BufferManager, driver: &Driver) -> Result<()> {
        let gate = OversizeGate::new(pages);
        let workers = driver.threads().min(SCANNING.of(pages.spare()) / WORKER_BYTES).max(1);
        pages.begin_phase("finding the types");
        for file in std::mem::take(&mut self.sampled) {
            if !file.is_repeatable() {
                let problem = Problem::new("a stream cannot be scanned first");
                return Err(failure(&file.path, problem.remedy("save it in a file, or use {}", [Setting::ColumnType])));
            }
            let (_held, mut chunks) =
                (pages.reserve(file.shared_bytes() + workers * WORKER_BYTES)?, file.chunks(&gate)?);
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
        // JSON's keys are told apart by letter case.
        let own: Vec<&str> = columns.iter().map(|(name, _)| name.as_str()).collect();
        let mut positions = vec![None; columns.len()];
        for (position, place) in places(&borrowed(&self.names), &own).into_iter().enumerate() {
            if let Some(place) = place.filter(|&place| file.dialect.is_some() || own[place] == self.names[position]) {
                positions[place] = Some(position);
            }
        }
        for ((name, survey), position) in columns.into_iter().zip(positions) {
            if let Some(position) = position {
                self.surveys[position].merge(survey);
            } else {
                self.names.push(name);
                self.surveys.push(survey);
            }
        }
        if self.names.len() > MAX_COLUMNS { Err(too_many_keys(&file.path)) } else { Ok(()) }
    }

    /// Takes on the table's `names`, of which the first `typed_count` are in files with types. Says which of them
    /// the text may have.
    pub(crate) fn arrange(&mut self, names: &[String], typed_count: usize) -> Vec<bool> {
        let places = places(&borrowed(names), &borrowed(&self.names));
        let key = |(name, place): (&String, &Option<usize>)| place.map_or(name, |place| &self.names[place]).clone();
        self.keys = names.iter().zip(&places).map(key).collect();
        self.surveys = places
            .iter()
            .map(|place| place.map_or_else(Survey::default, |place| self.surveys[place].clone()))
            .collect();
        self.names = names.to_vec();
        let may_come_late = self.sampled.iter().any(|file| file.dialect.is_none());
        places
            .iter()
            .enumerate()
            .map(|(position, place)| place.is_some() || may_come_late && position < typed_count)
            .collect()
    }

    pub(crate) fn file_count(&self) -> usize {
        self.file_count
    }

    pub(crate) fn first_path(&self) -> Option<&Path> {
        self.first.as_ref().map(|file| &*file.path)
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
        let layout = file.dialect.map_or("JSON".into(), |dialect| {
            let header = file.header_line.map_or("no header".into(), |line| format!("its header in line {line}"));
            format!("text with {:?} between cells and {header}", char::from(dialect.separator))
        });
        Some(format!("{} is read as {layout}", file.path.display()))
    }

    fn habits(&self) -> Habits {
        *self.habits.get_or_init(|| Habits::of(&self.surveys, &self.options, &self.separators))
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

    /// The form in which the values of a column without a type are equal if their characters are.
    pub(crate) fn form_for_equality(&self, position: usize) -> Form {
        if self.declared.contains_key(&position) || !self.separators.contains(&None) {
            Form::Text
        } else if self.has_bare_json(position) {
            Form::Json(JsonCells::Strings)
        } else {
            Form::JsonStrings
        }
    }

    /// Whether a column has dates that are not spelled as in ISO 8601.
    pub(crate) fn has_other_dates(&self, position: usize) -> bool {
        let survey = &self.surveys[position];
        let mut shapes = [DateOrder::DayFirst, DateOrder::MonthFirst]
            .into_iter()
            .filter_map(|order| survey.shape(Notation::Moment(order)));
        survey.misfit.is_none() && shapes.any(|shape| shape.has(OTHER_DATE))
    }

    /// How many digits each value of a column of codes has, if that is all they have.
    pub(crate) fn common_digits(&self, position: usize) -> Option<usize> {
        let (survey, Meaning::Code(parser)) = (&self.surveys[position], self.meaning(position)) else { return None };
        let shape = survey.shape(Notation::Number(parser.mark)).filter(|_| !survey.has_signs && !survey.has_blanks)?;
        (shape.whole[0] == shape.whole[1]).then_some(shape.whole[0].into())
    }

    /// Whether a column is text although most of it is numbers or dates, and the user has not said so.
    pub(crate) fn looks_like_values(&self, position: usize) -> bool {
        match self.meaning(position) {
            Meaning::Code(_) => true,
            Meaning::Text => !self.declared.contains_key(&position) && self.surveys[position].is_mostly_typed(),
            _ => false,
        }
    }

    /// Whether a column's numbers are all whole, and have no other spelling than their plain one.
    pub(crate) fn has_plain_integers(&self, position: usize) -> bool {
        let survey = &self.surveys[position];
        !(survey.has_odd_numbers
            || survey.has_bare_json && survey.misfit.is_some()
            || matches!(self.meaning(position), Meaning::Code(_)))
    }

    /// Why a column that is text must not be ordered as text, and what settles that.
    pub(crate) fn why_unordered(&self, position: usize) -> Option<String> {
        let name = &self.names[position];
        match self.meaning(position) {
            Meaning::Ambiguous(doubt) => Some(self.wording.text(doubt.after(format!("column {name:?} ")))),
            _ if self.common_digits(position).is_some() || !self.looks_like_values(position) => None,
            _ => Some(self.wording.text(self.mixture(position))),
        }
    }

    /// For a job that orders or matches a column that [looks like values](Self::looks_like_values).
    pub(crate) fn disorder(&self, position: usize) -> Error {
        self.read_error(self.mixture(position).into())
    }

    fn mixture(&self, position: usize) -> Problem {
        let name = &self.names[position];
        let value = self.why_text(position).unwrap_or_default();
        Problem::new(format!("column {name:?} looks like numbers or dates, but it has {value}")).remedy(
            "give it a type with {}, which may be text, or use {} if that stands for a missing value",
            [Setting::ColumnType, Setting::Null],
        )
    }

    /// For a job that computes with a column of text, unless the user made it text.
    pub(crate) fn lack_of_numbers(&self, position: usize) -> Option<Error> {
        let (name, value) = (&self.names[position], self.why_text(position)?);
        let problem = Problem::new(format!("column {name:?} must hold numbers, but it has {value}")).remedy(
            "mend it, or use {} if it stands for a missing value, or give a type with {}",
            [Setting::Null, Setting::ColumnType],
        );
        Some(self.read_error(problem.into()))
    }

    pub(crate) fn ambiguity(&self, position: usize, doubt: &Problem) -> Error {
        let problem = doubt.clone().after(format!("column {:?} ", self.names[position]));
        self.read_error(if self.can_learn_more() { Unforeseen(problem).into() } else { problem.into() })
    }

    /// The value that makes a column text, unless the user did.
    fn why_text(&self, position: usize) -> Option<String> {
        let survey = &self.surveys[position];
        let value = survey.misfit.as_ref().or(survey.telling.as_ref()).or(survey.first.as_ref());
        value.filter(|_| !self.declared.contains_key(&position)).map(ToString::to_string)
    }

    fn read_error(&self, source: Box<dyn std::error::Error + Send + Sync>) -> Error {
        self.wording.apply(failure(self.first_path().unwrap_or("the input".as_ref()), source))
    }
}

pub(super) fn too_many_keys(path: &Path) -> Error {
    failure(path, format!("the table has more than {MAX_COLUMNS} columns or keys, which is the limit"))
}
