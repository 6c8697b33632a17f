//! What every phase and worker of a job can see.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use pagestore_rows::arrow::array::{ArrayRef, RecordBatch};
use pagestore_rows::arrow::buffer::NullBuffer;
use pagestore_rows::row::Layout;
use pagestore_rows::store::RowList;
use pagestore_rows::{BufferManager, Driver, Packing, Result};

use crate::plan::Plan;
use crate::side::{Side, Sides};

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) pages: &'a BufferManager,
    pub(crate) plan: &'a Plan,
    pub(crate) driver: &'a Driver,
    pub(crate) right: &'a RightSide,
    /// Each is chosen by the first of its side's rows that go on pages.
    pub(crate) packings: &'a Sides<OnceLock<Option<Packing>>>,
}

impl<'a> Context<'a> {
    /// That of a side's wide rows.
    pub(crate) fn layout(self, side: Side) -> &'a Arc<Layout> {
        &self.plan.inputs[side].layout
    }

    pub(crate) fn packing(self, side: Side) -> Option<&'a Packing> {
        self.packings[side].get()?.as_ref()
    }

    /// That of `rows`, which are narrow or wide, for as long as the job lasts.
    pub(crate) fn layout_of(self, side: Side, rows: &RowList) -> &'a Arc<Layout> {
        let narrow = self.packing(side).map(Packing::layout);
        narrow.filter(|narrow| Arc::ptr_eq(narrow, rows.layout())).unwrap_or(self.layout(side))
    }

    /// The fields of an input batch's rows, and which have keys that can match unless all have.
    pub(crate) fn fields_of(self, side: Side, batch: &RecordBatch) -> Result<(Vec<ArrayRef>, Option<NullBuffer>)> {
        let fields = self.plan.inputs[side].fields_of(batch)?;
        let valid_keys = self.plan.inputs[side].valid_keys(&fields);
        if side == Side::Right {
            self.right.note_batch(valid_keys.is_some());
        }
        Ok((fields, valid_keys))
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
