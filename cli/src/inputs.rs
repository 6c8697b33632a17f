//! Opens a job's inputs as the options say.

use std::cell::RefCell;
use std::sync::Arc;

use pagestore_files::internal::JobInput;
use pagestore_files::{Location, OpenInput, Output};
use pagestore_query::READERS_OUTSIDE_BUDGET;
use pagestore_rows::victim::VictimPolicy;
use pagestore_rows::{Batches, BufferManager, Error, Result};

use crate::args::Common;
use crate::failure::Failure;

/// What a job does with a last row of text that looks like totals.
#[derive(Clone, Copy, PartialEq)]
pub enum Totals {
    Pass,
    /// It would count the other rows twice.
    Refuse,
}

/// What an operator is planned with.
pub struct Inputs<'a> {
    pub pages: &'a BufferManager,
    pub victims: Arc<dyn VictimPolicy>,
    /// The output, if the rows are written to one.
    pub output: Option<&'a Output>,
    pub warnings: RefCell<Vec<String>>,
    common: &'a Common,
    count: &'a dyn Fn(Batches) -> Batches,
    /// How each input of text was understood.
    descriptions: RefCell<Vec<String>>,
}

impl<'a> Inputs<'a> {
    pub fn new(
        pages: &'a BufferManager,
        common: &'a Common,
        victims: Arc<dyn VictimPolicy>,
        count: &'a dyn Fn(Batches) -> Batches,
    ) -> Self {
        Self {
            pages,
            victims,
            output: None,
            warnings: RefCell::default(),
            common,
            count,
            descriptions: RefCell::default(),
        }
    }

    pub fn writing_to(self, output: Option<&'a Output>) -> Self {
        Self { output, ..self }
    }

    /// One input for each of `sides`.
    pub fn open<const N: usize>(&self, sides: [&[Location]; N], totals: Totals) -> Result<[OpenInput; N]> {
        let (reading, mut opened) = (&self.common.reading, Vec::new());
        let format = self.output.map_or(Ok(pagestore_files::Format::Csv), Output::chosen_format)?;
        for locations in sides {
            let input = reading.input(locations, self.common.spill_dir.as_deref(), totals == Totals::Pass);
            let input = reading.open(&input, self.pages, &self.common.driver())?;
            self.descriptions.borrow_mut().extend(input.description());
            opened.push(input.compact_types().outside_budget(READERS_OUTSIDE_BUDGET));
        }
        let mut typed = reading.with_types(opened)?.into_iter();
        Ok(sides.map(|_| typed.next().expect("each side was opened").for_output(format)))
    }

    pub fn read(&self, input: OpenInput) -> Result<Batches> {
        self.warnings.borrow_mut().extend(input.warnings());
        Ok((self.count)(input.read(self.pages)?))
    }

    /// Words an error of planning. With text, the cause may be in how it was read.
    pub fn explain(&self, error: Error) -> Failure {
        let descriptions = self.descriptions.borrow().join(", and ");
        match error {
            Error::UnknownColumn { .. } if !descriptions.is_empty() => {
                Failure::WrongCall(format!("{error} ({descriptions}; --no-header, --skip and --separator change that)"))
            }
            Error::UnsupportedType { .. } if !descriptions.is_empty() => {
                Failure::WrongCall(format!("{error} (--types gives a column of text another type)"))
            }
            other => Failure::while_planning(other),
        }
    }
}
