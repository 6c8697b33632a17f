//! One call and the calls that feed it, in a form that can be planned on any manager.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use pagestore_files::internal::{JobInput, given_result, given_stream};
use pagestore_files::{Format, Location};
use pagestore_query::plan::{Count, Destination, Inputs, Planned, Query, Table};
use pagestore_query::{READERS_OUTSIDE_BUDGET, Reading, Refusal};
use pagestore_rows::victim::VictimPolicy;
use pagestore_rows::{BufferManager, Driver, Result};

use crate::feed::Feed;
use crate::job::Line;

pub struct Step {
    pub query: Box<dyn Query>,
    pub reading: Reading,
    pub inputs: Vec<Input>,
}

#[derive(Clone)]
pub enum Input {
    /// With the addresses of the buffers behind its views, if it is in memory.
    Table(Table, HashSet<usize>),
    Feed(Arc<Feed>),
    Step(Arc<Step>),
}

/// What all steps of a job are planned with.
pub struct Setting<'a> {
    pub pages: &'a BufferManager,
    pub victims: Arc<dyn VictimPolicy>,
    pub spill_dir: Option<&'a Path>,
    pub line: &'a Line,
    pub count: Count,
}

impl Step {
    /// Opens its files, once and for all. A schema cannot change after it has been shown, so the types of text are found
    /// from all rows, if it `may_scan` and they can be read twice.
    pub fn open(
        &mut self,
        may_scan: bool,
        pages: &BufferManager,
        spill_dir: Option<&Path>,
        driver: &Driver,
    ) -> Result<()> {
        for input in &mut self.inputs {
            let Input::Table(Table::Files(locations), _) = input else { continue };
            let files = self.reading.input(locations, spill_dir, !self.query.adds_rows_up());
            let is_scanned = may_scan && locations.iter().all(Location::is_repeatable);
            let opened = if is_scanned { files.scan(pages, driver) } else { files.open() }?;
            *input =
                Input::Table(Table::Open(locations[0].name().display().to_string(), Box::new(opened)), HashSet::new());
        }
        Ok(())
    }

    /// Whether it can run more than once.
    pub fn is_repeatable(&self) -> bool {
        self.inputs.iter().all(|input| match input {
            Input::Table(..) => true,
            Input::Feed(_) => false,
            Input::Step(step) => step.is_repeatable(),
        })
    }

    pub fn view_buffers(&self) -> HashSet<usize> {
        let of_input = |input: &Input| match input {
            Input::Table(_, addresses) => addresses.clone(),
            Input::Feed(_) => HashSet::new(),
            Input::Step(step) => step.view_buffers(),
        };
        self.inputs.iter().flat_map(of_input).collect()
    }

    /// The job, and this step's warnings. No row is read yet.
    pub fn plan(
        &self,
        setting: &Setting<'_>,
        destination: Option<&Destination<'_>>,
    ) -> Result<(Planned, Vec<String>), Refusal> {
        self.plan_for(setting, destination, false)
    }

    /// If a later step adds its rows up, a row of totals in a file would be counted twice.
    fn plan_for(
        &self,
        setting: &Setting<'_>,
        destination: Option<&Destination<'_>>,
        is_added_up: bool,
    ) -> Result<(Planned, Vec<String>), Refusal> {
        let table = |input: &Input| -> Result<Table, Refusal> {
            Ok(match input {
                Input::Table(Table::Open(name, input), _) if is_added_up => {
                    Table::Open(name.clone(), Box::new(input.clone().refusing_totals()))
                }
                Input::Table(table, _) => table.clone(),
                Input::Feed(feed) => Table::Open("a stream".into(), Box::new(given_stream(feed.batches(setting.line)))),
                Input::Step(step) => {
                    let (planned, _) = step.plan_for(setting, None, is_added_up || self.query.adds_rows_up())?;
                    Table::Step(Box::new(given_result(&planned.declared, planned.batches)))
                }
            })
        };
        let inputs = Inputs {
            pages: setting.pages,
            driver: setting.line.driver.clone(),
            victims: setting.victims.clone(),
            tables: self.inputs.iter().map(table).collect::<Result<_, _>>()?,
            reading: &self.reading,
            spill_dir: setting.spill_dir,
            outside_budget: READERS_OUTSIDE_BUDGET,
            destination,
            format: Format::Arrow,
            count: setting.count.clone(),
            notes: Default::default(),
        };
        Ok((inputs.plan(&*self.query)?, inputs.notes.take().warnings))
    }
}
