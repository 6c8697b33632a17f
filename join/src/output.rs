//! Turns pairs of rows, and rows by themselves, into batches.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pagestore_rows::internal::{Bump, Rows};
use pagestore_rows::{Outlet, Result};

use crate::kind::Singles;
use crate::plan::Plan;
use crate::projection::Staged;
use crate::side::Sides;
use crate::{JoinKind, Side};

/// What `not-in` must know about the right side as a whole. It is complete before any left row is decided.
#[derive(Default)]
pub(crate) struct RightSide {
    has_rows: AtomicBool,
    has_null: AtomicBool,
}

impl RightSide {
    pub(crate) fn note_batch(&self, has_null: bool) {
        self.has_rows.store(true, Relaxed);
        self.has_null.fetch_or(has_null, Relaxed);
    }
}

/// One worker's output.
pub(crate) struct Output<'a, 'sink> {
    plan: &'a Plan,
    right: &'a RightSide,
    outlet: &'a mut Outlet<'sink>,
    chosen: Vec<u32>,
    scratch: Bump,
}

impl<'a, 'sink> Output<'a, 'sink> {
    pub(crate) fn new(plan: &'a Plan, right: &'a RightSide, outlet: &'a mut Outlet<'sink>) -> Self {
        Self { plan, right, outlet, chosen: Vec::new(), scratch: Bump::new() }
    }

    /// Writes each left row together with the right row at the same index.
    pub(crate) fn pairs(&mut self, rows: Sides<Rows<'_>>, staged: Option<Staged<'_>>) -> Result<()> {
        self.plan.output.for_each_pair_batch(rows, staged, |batch| self.outlet.write(batch))
    }

    /// Writes those of `rows` that the join wants by themselves. `outcome` says whether a row has matched, or
    /// gives `None` for one that is not to be decided now.
    pub(crate) fn singles(
        &mut self,
        side: Side,
        rows: Rows<'_>,
        outcome: impl Fn(usize) -> Option<bool>,
    ) -> Result<()> {
        let (plan, singles) = (self.plan, self.plan.singles[side]);
        let is_not_in = plan.join.kind == JoinKind::NotIn;
        if singles == Singles::None || is_not_in && self.right.has_null.load(Relaxed) {
            return Ok(());
        }
        let drops_keyless = is_not_in && self.right.has_rows.load(Relaxed);
        for is_matched in [true, false].into_iter().filter(|&is_matched| singles.include(is_matched)) {
            self.chosen.clear();
            self.chosen.extend((0..rows.len() as u32).filter(|&row| outcome(row as usize) == Some(is_matched)));
            if drops_keyless {
                self.chosen.retain(|&row| !plan.inputs[side].is_keyless(rows.get(row as usize)));
            }
            self.scratch.reset();
            rows.select(&self.chosen, &self.scratch).for_each_batch(|rows| {
                let column = |side_of: Side, field| (side_of == side).then(|| rows.to_array(field));
                self.outlet.write(plan.output.batch(rows.len(), is_matched, column)?)
            })?;
        }
        Ok(())
    }
}
