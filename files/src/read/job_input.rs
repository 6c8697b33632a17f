//! How the commands fit an input to their job.

use std::path::PathBuf;

use pagestore_rows::arrow::array::{ArrayRef, new_empty_array};
use pagestore_rows::arrow::datatypes::DataType;
use pagestore_rows::types::find_column;
use pagestore_rows::{BufferManager, Error, Result};

use super::member::Member;
use super::open_input::Column;
use super::source::{Share, categories_of};
use super::text::{Form, JsonCells};
use super::{OpenInput, Purpose, failure};
use crate::labels::HIDDEN;
use crate::types::extension::period_unit;
use crate::{Format, Output};

/// The methods that take a column's name return the name of the column to use in its place.
pub trait JobInput: Sized {
    /// Leaves the columns of text as they are written, if `format` is text too.
    fn for_output(self, format: Format) -> Self;

    /// Whether any of its columns has its type from text.
    fn is_text(&self) -> bool;

    /// Whether the column `name` has its type from text.
    fn is_text_column(&self, name: &str) -> bool;

    /// Whether the column `name` has its type from folders' names.
    fn is_path_column(&self, name: &str) -> bool;

    /// Its files, if they are Parquet in which any reader finds just its columns.
    fn plain_parquet_files(&self) -> Option<Vec<PathBuf>>;

    /// Whether a later row could contradict its types.
    fn may_be_unforeseen(&self) -> bool;

    /// Whether a column has no type yet, because the first rows have no value in it.
    fn has_untyped_columns(&self) -> bool;

    /// Fails if a file has changed since it was opened.
    fn check_unchanged(&self) -> Result<()>;

    /// The column `name` without rows. Its ordered dictionaries have the categories of all files.
    fn specimen(&self, name: &str, pages: &BufferManager) -> Result<ArrayRef>;

    /// Reads only share `index` of `count`, which together have every row once.
    fn share(self, index: usize, count: usize) -> Self;

    /// How its text is read.
    fn description(&self) -> Option<String>;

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

    /// Says that the caller has set `bytes` aside for reading, outside the budget.
    fn outside_budget(self, bytes: usize) -> Self;

    /// Makes a last row of text that looks like totals an error of reading, though it was opened to pass one on.
    fn refusing_totals(self) -> Self;

    /// Leaves all of Parquet to the parquet crate, as an oracle and for experiments.
    fn without_own_decoder(self) -> Self;
}

impl JobInput for OpenInput {
    fn for_output(mut self, format: Format) -> Self {
        for column in self.columns.iter_mut().filter(|column| column.is_text && format.is_text()) {
            let cells = match &column.form {
                Form::Values(parser) if parser.data_type.is_temporal() => JsonCells::Moments,
                Form::Values(parser) => JsonCells::Literals(parser.clone()),
                _ => JsonCells::Strings,
            };
            let form = if format == Format::JsonLines { Form::Json(cells) } else { Form::Text };
            *column = Column::of_text(column.field.name(), column.position, form);
        }
        self
    }

    fn is_text(&self) -> bool {
        self.columns.iter().any(|column| column.is_text)
    }

    fn is_text_column(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.is_text && column.field.name() == name)
    }

    fn is_path_column(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.field.name() == name && self.path_values(column).next().is_some())
    }

    fn plain_parquet_files(&self) -> Option<Vec<PathBuf>> {
        let schema = self.schema();
        let path = |member: &Member| {
            let is_in_place = |at: usize| member.origins[at].place() == Some(at);
            let is_plain = (0..self.column_count).all(is_in_place) && member.file.is_plain_parquet(&schema);
            member.location.path().filter(|_| is_plain).map(PathBuf::from)
        };
        self.members.iter().map(path).collect()
    }

    fn may_be_unforeseen(&self) -> bool {
        self.text.can_learn_more()
    }

    fn has_untyped_columns(&self) -> bool {
        self.may_be_unforeseen()
            && self.columns.iter().any(|column| column.form == Form::Nothing || column.doubt.is_some())
    }

    fn check_unchanged(&self) -> Result<()> {
        let mut locations = self.members.iter().map(|member| &member.location);
        locations.try_for_each(|location| location.check().map_err(|error| failure(location.name(), error)))
    }

    fn specimen(&self, name: &str, pages: &BufferManager) -> Result<ArrayRef> {
        let column = self.clone().select([name])?;
        let (schema, categories) =
            (column.schema(), categories_of(&self.members, &column.request(&column.schema(), pages)?)?);
        let empty = new_empty_array(schema.field(0).data_type());
        categories[0].as_ref().map_or(Ok(empty.clone()), |categories| categories.recode(&empty))
    }

    fn share(mut self, index: usize, count: usize) -> Self {
        self.share = Share { index, count };
        self
    }

    fn description(&self) -> Option<String> {
        self.text.describe()
    }

    fn key(&mut self, name: &str, purpose: Purpose) -> Result<String> {
        let at = find_column(&self.schema(), name)?;
        if !self.columns[at].is_text {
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
        if !self.columns[at].is_text {
            return Ok(name.into());
        }
        let form = self.form_for(at, purpose)?;
        Ok(if self.can_become(at, &form) { self.replace(at, form) } else { self.add_twin(at, form) })
    }

    fn join_keys(mut sides: [(&mut Self, &str); 2], may_respell: bool) -> Result<[String; 2]> {
        let places = [find_column(&sides[0].0.schema(), sides[0].1)?, find_column(&sides[1].0.schema(), sides[1].1)?];
        let units = [0, 1].map(|side| period_unit(&sides[side].0.columns[places[side]].field));
        if units[0] != units[1] {
            let (left, right) = (sides[0].1, sides[1].1);
            return Err(Error::Invalid(format!(
                "the keys {left:?} and {right:?} are not periods of one length: give both the same, or make them dates"
            )));
        }
        let types = [sides[0].0.key_type(places[0])?, sides[1].0.key_type(places[1])?];
        for side in [0, 1] {
            sides[side].0.refuse_spellings(places[side], sides[1 - side].0, places[1 - side])?;
        }
        let mut forms = [0, 1].map(|side| sides[side].0.form_to_match(places[side], types[1 - side].as_ref()));
        // JSON text of mixed kinds is compared with JSON text, in which `1` is not `"1"`.
        if forms.iter().any(|form| matches!(form, Some(Form::Json(_)))) {
            let cells = |side: usize| match sides[side].0.form_to_match(places[side], Some(&DataType::Int64)) {
                Some(Form::Values(parser)) => JsonCells::Literals(parser),
                _ => JsonCells::Strings,
            };
            forms = if forms.contains(&None) {
                forms.map(|form| form.and(Some(Form::Text)))
            } else {
                [0, 1].map(|side| Some(Form::Json(cells(side))))
            };
        }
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
        let is_all_text =
            columns.iter().all(|name| self.is_text_column(name)) && self.members.len() == self.text.file_count();
        let Some(style) = output.row_style().filter(|_| is_all_text && carried > 1) else { return Ok(None) };
        let schema = self.schema();
        let positions = columns.iter().map(|name| Ok(self.columns[find_column(&schema, name)?].position));
        let positions: Vec<usize> = positions.collect::<Result<_>>()?;
        // A row is made only for a file that has the column at its position.
        let is_everywhere =
            |&position: &usize| self.members.iter().all(|member| member.origins[position].place().is_some());
        let Some(position) = positions.iter().copied().find(is_everywhere) else { return Ok(None) };
        let (form, name) = (Form::Row(positions, style), self.unused_name("row".into()));
        self.columns.retain(|column| keys.contains(&column.field.name().as_str()));
        for column in &mut self.columns {
            // The row has the key's text, so the key need not give it back.
            if let Form::Values(parser) = &column.form {
                column.form = Form::Values(parser.clone().respelling());
            }
        }
        self.columns.push(Column::of_text(&name, position, form));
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

    fn outside_budget(mut self, bytes: usize) -> Self {
        self.outside_budget = bytes;
        self
    }

    fn refusing_totals(mut self) -> Self {
        self.refuses_totals = true;
        self
    }

    fn without_own_decoder(mut self) -> Self {
        self.decodes_flat_columns = false;
        self
    }
}

fn type_of(form: &Form) -> Option<&DataType> {
    if let Form::Values(parser) = form { Some(&parser.data_type) } else { None }
}
