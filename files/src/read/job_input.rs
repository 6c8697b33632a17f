//! How the `pagestore` command fits an input to its job.

use std::sync::Arc;

use pagestore_rows::Result;
use pagestore_rows::arrow::datatypes::DataType;
use pagestore_rows::internal::find_column;

use super::open_input::Column;
use super::text::{Form, Meaning};
use super::vocabulary::{Codebook, FewStrings, Vocabulary};
use super::{OpenInput, Purpose};
use crate::labels::HIDDEN;
use crate::{Format, Output};

/// Vocabularies are outside the budget. So many take about 1 MiB at most.
const MOST_CODED_COLUMNS: usize = 64;

/// The methods that take a column's name return the name of the column to use in its place.
pub trait JobInput: Sized {
    /// Leaves the columns of text as they are written, if `format` is text too.
    fn for_output(self, format: Format) -> Self;

    /// Whether all its files are text.
    fn is_text(&self) -> bool;

    /// How its text is read.
    fn description(&self) -> Option<String>;

    /// Adds a warning for each column that stays text because of a few values, for a job that may use any column.
    fn warn_of_mixed_columns(&mut self);

    /// For a column that is also written.
    fn key(&mut self, name: &str, purpose: Purpose) -> Result<String>;

    /// For a column of which only a result is written.
    fn argument(&mut self, name: &str, purpose: Purpose) -> Result<String>;

    /// For two columns that are compared with each other. Of text files, both get a twin or neither does.
    /// If `may_respell`, a column of text that is compared with one that has a type gets none.
    fn join_keys(sides: [(&mut Self, &str); 2], may_respell: bool) -> Result<[String; 2]>;

    /// Gives a column a name that no header has, and leaves it out of what a user can select.
    fn hide(&mut self, name: &str) -> Result<String>;

    /// Replaces all columns but `keys` by one that holds `columns` as the row that `output` will write, if it writes
    /// separated text. Such a row is smaller and quicker to move than its cells.
    fn pack(&mut self, columns: &[String], keys: &[&str], output: &Output) -> Result<Option<String>>;

    /// Reads only the selected columns at these positions. The others keep their names, and are all NULL.
    fn blank_except(self, positions: &[usize]) -> Self;

    /// With [`compact_types`](OpenInput::compact_types), gives these columns as dictionaries if all of them
    /// are stored in small ones. That suits the keys of a grouping.
    fn prefer_dictionaries(self, columns: &[impl AsRef<str>]) -> Self;

    /// With [`compact_types`](OpenInput::compact_types), gives each column of few strings as codes in the same order.
    fn code_few_strings(&mut self) -> Codebook;

    /// Says that the caller has set `bytes` aside for reading, outside the budget.
    fn outside_budget(self, bytes: usize) -> Self;
}

impl JobInput for OpenInput {
    fn for_output(mut self, format: Format) -> Self {
        for column in self.columns.iter_mut().filter(|_| self.is_text && format.is_text()) {
            let has_a_type = matches!(&column.form, Form::Values(parser) if !parser.data_type.is_temporal());
            let form = if format == Format::JsonLines { Form::Json { has_a_type } } else { Form::Text };
            *column = Column::of_text(column.field.name(), column.position, form);
        }
        self
    }

    fn is_text(&self) -> bool {
        self.is_text
    }

    fn description(&self) -> Option<String> {
        self.text.describe()
    }

    fn warn_of_mixed_columns(&mut self) {
        for position in 0..self.text.names.len() {
            if matches!(self.text.meaning(position), Meaning::Text) {
                self.text_with_warning(position, "read");
            }
        }
    }

    fn key(&mut self, name: &str, purpose: Purpose) -> Result<String> {
        let at = find_column(&self.schema(), name)?;
        if !self.is_text {
            return Ok(name.into());
        }
        let form = self.form_for(at, purpose)?;
        Ok(match self.verbatim(at, &form) {
            Some(form) => self.replace(at, form),
            None => self.add_twin(at, form),
        })
    }

    fn argument(&mut self, name: &str, purpose: Purpose) -> Result<String> {
        let at = find_column(&self.schema(), name)?;
        if !self.is_text {
            return Ok(name.into());
        }
        let form = self.form_for(at, purpose)?;
        Ok(if self.can_become(at, &form) { self.replace(at, form) } else { self.add_twin(at, form) })
    }

    fn join_keys(mut sides: [(&mut Self, &str); 2], may_respell: bool) -> Result<[String; 2]> {
        let places = [find_column(&sides[0].0.schema(), sides[0].1)?, find_column(&sides[1].0.schema(), sides[1].1)?];
        let types = [sides[0].0.key_type(places[0])?, sides[1].0.key_type(places[1])?];
        let forms = [0, 1].map(|side| sides[side].0.form_to_match(places[side], types[1 - side].as_ref()));
        let verbatim = [0, 1].map(|side| sides[side].0.verbatim(places[side], forms[side].as_ref()?));
        let is_mixed = forms.contains(&None);
        // A column that holds the keys of both sides has one type.
        let agree = matches!(&verbatim, [Some(left), Some(right)] if type_of(left) == type_of(right));
        Ok([0, 1].map(|side| {
            let ((input, name), at) = (&mut sides[side], places[side]);
            match (forms[side].clone(), verbatim[side].clone()) {
                (None, _) => (*name).into(),
                (_, Some(form)) if agree || is_mixed => input.replace(at, form),
                (Some(form), _) if is_mixed && may_respell && input.can_become(at, &form) => input.replace(at, form),
                (Some(form), _) => input.add_twin(at, form),
            }
        }))
    }

    fn hide(&mut self, name: &str) -> Result<String> {
        let (at, hidden) = (find_column(&self.schema(), name)?, self.unused_name(format!(" {name}")));
        self.columns[at].field = HIDDEN.put_on(self.columns[at].field.clone().with_name(&hidden));
        Ok(hidden)
    }

    fn pack(&mut self, columns: &[String], keys: &[&str], output: &Output) -> Result<Option<String>> {
        let carried = columns.iter().filter(|name| !keys.contains(&name.as_str())).count();
        let Some(style) = output.csv_style().filter(|_| self.is_text && carried > 1) else { return Ok(None) };
        let schema = self.schema();
        let positions = columns.iter().map(|name| Ok(self.columns[find_column(&schema, name)?].position));
        let (form, name) = (Form::Row(positions.collect::<Result<_>>()?, style), self.unused_name("row".into()));
        self.columns.retain(|column| keys.contains(&column.field.name().as_str()));
        for column in &mut self.columns {
            // The row has the key's text, so the key need not give it back.
            if let Form::Values(parser) = &column.form {
                column.form = Form::Values(parser.clone().respelling());
            }
        }
        self.columns.push(Column::of_text(&name, 0, form));
        Ok(Some(name))
    }

    fn blank_except(mut self, positions: &[usize]) -> Self {
        for (position, column) in self.columns.iter_mut().enumerate() {
            column.is_blank = !positions.contains(&position);
            self.is_selective |= column.is_blank;
        }
        self
    }

    fn prefer_dictionaries(mut self, columns: &[impl AsRef<str>]) -> Self {
        self.columns
            .iter_mut()
            .for_each(|column| column.is_grouped_by = columns.iter().any(|name| name.as_ref() == column.field.name()));
        self
    }

    fn code_few_strings(&mut self) -> Codebook {
        let (schema, mut codebook) = (self.schema(), Codebook::default());
        let may_be_few = |column: &&Column| {
            self.files.iter().all(|file| file.facts(column.position).has_small_dictionaries)
                && column.field.data_type().is_string()
                && find_column(&schema, column.field.name()).is_ok()
        };
        let columns = self.columns.iter().filter(may_be_few).map(|column| (column.position, FewStrings::default()));
        let mut columns: Vec<_> = columns.take(MOST_CODED_COLUMNS).collect();
        for file in &self.files {
            if !columns.is_empty() {
                columns = file.add_strings(columns);
            }
        }
        for (position, few) in columns {
            let vocabulary = Arc::new(Vocabulary::from(few));
            for column in self.columns.iter_mut().filter(|column| column.position == position) {
                column.vocabulary = Some(vocabulary.clone());
                codebook.0.push((column.field.name().clone(), vocabulary.clone()));
            }
        }
        codebook
    }

    fn outside_budget(mut self, bytes: usize) -> Self {
        self.outside_budget = bytes;
        self
    }
}

fn type_of(form: &Form) -> Option<&DataType> {
    if let Form::Values(parser) = form { Some(&parser.data_type) } else { None }
}
