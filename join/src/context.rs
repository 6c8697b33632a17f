//! What every phase and worker of a job can see.

use std::sync::Arc;

use pagestore_rows::arrow::array::{ArrayRef, RecordBatch};
use pagestore_rows::internal::Layout;
use pagestore_rows::{BufferManager, Driver, Result};

use crate::Side;
use crate::output::RightSide;
use crate::plan::Plan;

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) pages: &'a BufferManager,
    pub(crate) plan: &'a Plan,
    pub(crate) driver: &'a Driver,
    pub(crate) right: &'a RightSide,
}

impl<'a> Context<'a> {
    pub(crate) fn layout(self, side: Side) -> &'a Arc<Layout> {
        &self.plan.inputs[side].layout
    }

    /// The fields of an input batch's rows, and whether any row is keyless.
    pub(crate) fn fields_of(self, side: Side, batch: &RecordBatch) -> Result<(Vec<ArrayRef>, bool)> {
        let fields = self.plan.inputs[side].fields_of(batch)?;
        let has_keyless = self.plan.inputs[side].has_keyless(&fields);
        if side == Side::Right {
            self.right.note_batch(has_keyless);
        }
        Ok((fields, has_keyless))
    }
}
