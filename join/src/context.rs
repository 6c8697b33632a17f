//! What every phase and worker of a job can see.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pagestore_rows::arrow::array::{ArrayRef, RecordBatch};
use pagestore_rows::row::Layout;
use pagestore_rows::{BufferManager, Driver, Result};

use crate::plan::Plan;
use crate::side::Side;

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

    /// The fields of an input batch's rows, and whether any row has a NULL key.
    pub(crate) fn fields_of(self, side: Side, batch: &RecordBatch) -> Result<(Vec<ArrayRef>, bool)> {
        let fields = self.plan.inputs[side].fields_of(batch)?;
        let has_null_keys = self.plan.inputs[side].has_null_keys(&fields);
        if side == Side::Right {
            self.right.note_batch(has_null_keys);
        }
        Ok((fields, has_null_keys))
    }
}

/// What `not-in` must know about the right side as a whole. It is complete before any left row is decided.
#[derive(Default)]
pub(crate) struct RightSide {
    has_rows: AtomicBool,
    has_null: AtomicBool,
}

impl RightSide {
    pub(crate) fn has_rows(&self) -> bool {
        self.has_rows.load(Relaxed)
    }

    pub(crate) fn has_null(&self) -> bool {
        self.has_null.load(Relaxed)
    }

    fn note_batch(&self, has_null: bool) {
        self.has_rows.store(true, Relaxed);
        self.has_null.fetch_or(has_null, Relaxed);
    }
}
