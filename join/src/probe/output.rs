//! Turns pairs of rows, and rows by themselves, into batches.

use pagestore_rows::row::{Bump, Rows};
use pagestore_rows::{Outlet, Result};

use crate::context::{Context, RightSide};
use crate::kind::{JoinKind, Unpaired};
use crate::plan::{Plan, Staged};
use crate::side::{Side, Sides};

/// One worker's output.
pub(crate) struct Output<'a, 'sink> {
    plan: &'a Plan,
    right: &'a RightSide,
    outlet: &'a mut Outlet<'sink>,
    chosen: Vec<u32>,
    scratch: Bump,
}

impl<'a, 'sink> Output<'a, 'sink> {
    pub(crate) fn new(Context { plan, right, .. }: Context<'a>, outlet: &'a mut Outlet<'sink>) -> Self {
        Self { plan, right, outlet, chosen: Vec::new(), scratch: Bump::new() }
    }

    /// Writes each left row together with the right row at the same index.
    pub(crate) fn pairs(&mut self, rows: Sides<Rows<'_>>, staged: Option<Staged<'_>>) -> Result<()> {
        self.plan.output.for_each_pair_batch(rows, staged, |batch| self.outlet.write(batch))
    }

    /// Writes those of `rows` that the join wants by themselves. `outcome` says whether a row has matched, or
    /// gives `None` for one that is not to be decided now.
    pub(crate) fn unpaired(
        &mut self,
        side: Side,
        rows: Rows<'_>,
        outcome: impl Fn(usize) -> Option<bool>,
    ) -> Result<()> {
        let plan = self.plan;
        let unpaired = plan.unpaired[side];
        let is_not_in = plan.join.kind == JoinKind::NotIn;
        if unpaired == Unpaired::None || is_not_in && self.right.has_null() {
            return Ok(());
        }
        let drops_null_keys = is_not_in && self.right.has_rows();
        for is_matched in [true, false].into_iter().filter(|&is_matched| unpaired.include(is_matched)) {
            self.chosen.clear();
            self.chosen.extend((0..rows.len() as u32).filter(|&row| outcome(row as usize) == Some(is_matched)));
            if drops_null_keys {
                self.chosen.retain(|&row| !plan.inputs[side].has_null_key(rows.get(row as usize)));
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
