//! Takes a batch into a grouper with as few rows made of it as can be.
//!
//! | the keys are | rows are made of |
//! |---|---|
//! | in runs | the first key of each |
//! | [dense](super::dense) | only the inputs whose keys are new |
//! | hashed | the keys |
//! | passing the table by, or about to fill it | all inputs |

use std::ops::Range;

use pagestore_rows::arrow::array::{ArrayRef, UInt32Array};
use pagestore_rows::arrow::compute::take_arrays;
use pagestore_rows::convert::Stage;
use pagestore_rows::hash::Runs;
use pagestore_rows::{BufferManager, Result};

use super::dense::DenseKeys;
use super::grouper::Grouper;
use crate::aggregate::Technique;
use crate::functions::NO_GROUP;
use crate::plan::{Layouts, Plan};

pub(super) struct ColumnFeeder<'a> {
    plan: &'a Plan,
    dense: DenseKeys<'a>,
    keys: Stage,
    inputs: Stage,
    groups: Vec<u32>,
}

impl<'a> ColumnFeeder<'a> {
    pub(super) fn new(pages: &'a BufferManager, plan: &'a Plan, layouts: &Layouts, dense_bytes: usize) -> Self {
        let dense = DenseKeys::new(pages, dense_bytes);
        Self { plan, dense, keys: Stage::new(&layouts.keys), inputs: Stage::new(&layouts.inputs), groups: Vec::new() }
    }

    /// `fields` are the keys and the arguments of `len` inputs.
    pub(super) fn push(&mut self, grouper: &mut Grouper<'_, '_>, fields: &[ArrayRef], len: usize) -> Result<()> {
        if grouper.is_passing() || !self.plan.updates_from_columns() {
            return self.inputs.for_each_chunk(fields, len, |rows, _| grouper.push(rows).map(drop));
        }
        let (keys, arguments) = fields.split_at(self.plan.keys.len());
        if self.plan.uses(Technique::DenseKeys)
            && self.dense.look_up(keys, len, grouper.generation(), &mut self.groups)?
        {
            return self.push_dense(grouper, fields);
        }
        self.keys.for_each_chunk(keys, len, |keys, start| {
            let arrays: Vec<_> = arguments.iter().map(|array| Some(array.slice(start, keys.len()))).collect();
            if grouper.push_columns(keys, &arrays)? {
                return Ok(());
            }
            let fields: Vec<_> = fields.iter().map(|array| array.slice(start, keys.len())).collect();
            self.inputs.for_each_chunk(&fields, keys.len(), |rows, _| grouper.push(rows).map(drop))
        })
    }

    /// Takes inputs whose `keys` are given once for each of their `runs`. Returns the rows that found no room.
    pub(super) fn push_runs(
        &mut self,
        grouper: &mut Grouper<'_, '_>,
        (runs, keys): (&Runs, &[ArrayRef]),
        arguments: &[ArrayRef],
    ) -> Result<Vec<Range<usize>>> {
        let mut left_over = Vec::new();
        self.keys.for_each_chunk(keys, keys[0].len(), |keys, first_run| {
            let rows = runs.start(first_run)..runs.start(first_run + keys.len());
            let Some(of_runs) = grouper.number_runs(keys, rows.len()) else {
                left_over.push(rows);
                return Ok(());
            };
            self.groups.clear();
            runs.expand(first_run, of_runs, &mut self.groups);
            let arrays: Vec<_> = arguments.iter().map(|array| Some(array.slice(rows.start, rows.len()))).collect();
            grouper.update(&self.groups, &arrays)
        })?;
        Ok(left_over)
    }

    fn push_dense(&mut self, grouper: &mut Grouper<'_, '_>, fields: &[ArrayRef]) -> Result<()> {
        let mut new_rows = Vec::new();
        if self.groups.iter().fold(false, |any, &group| any | (group == NO_GROUP)) {
            new_rows.extend((0..).zip(&self.groups).filter(|&(_, &group)| group == NO_GROUP).map(|(row, _)| row));
        }
        // The known rows go first, because the new ones may make the table give up its groups.
        let arrays: Vec<_> = fields[self.plan.keys.len()..].iter().cloned().map(Some).collect();
        grouper.push_known(&self.groups, self.groups.len() - new_rows.len(), &arrays)?;
        if new_rows.is_empty() {
            return Ok(());
        }
        let new_rows = UInt32Array::from(new_rows);
        self.inputs.for_each_chunk(&take_arrays(fields, &new_rows, None)?, new_rows.len(), |rows, start| {
            for (&row, &group) in new_rows.values()[start..].iter().zip(grouper.push(rows)?.unwrap_or_default()) {
                self.dense.learn(row, group);
            }
            Ok(())
        })
    }
}
