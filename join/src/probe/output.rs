//! Turns pairs of rows, and rows by themselves, into batches.

use pagestore_rows::arrow::array::BooleanArray;
use pagestore_rows::row::Bump;
use pagestore_rows::{Outlet, Result};

use super::Probes;
use crate::context::Context;
use crate::kind::{JoinKind, Unpaired};
use crate::plan::Picked;
use crate::side::{Side, Sides};

/// One worker's output.
pub(crate) struct Output<'a, 'sink> {
    context: Context<'a>,
    outlet: &'a mut Outlet<'sink>,
    chosen: Vec<u32>,
    scratch: Bump,
}

impl<'a, 'sink> Output<'a, 'sink> {
    pub(crate) fn new(context: Context<'a>, outlet: &'a mut Outlet<'sink>) -> Self {
        Self { context, outlet, chosen: Vec::new(), scratch: Bump::new() }
    }

    /// Writes each left row together with the right row at the same index. The `padded` side is NULL in some.
    pub(super) fn pairs(&mut self, rows: &Sides<Picked<'_>>, padded: Option<(Side, &BooleanArray)>) -> Result<()> {
        let rows = Sides(rows.0.each_ref().map(Some));
        self.context.plan.output.for_each_batch(rows, padded, true, |batch| self.outlet.write(batch))
    }

    /// Writes those of `rows` that the join wants by themselves. `outcome` says whether a row has matched, or
    /// gives `None` for one that is not to be decided now.
    pub(crate) fn unpaired(
        &mut self,
        side: Side,
        rows: Probes<'_>,
        outcome: impl Fn(usize) -> Option<bool>,
    ) -> Result<()> {
        let Context { plan, right, .. } = self.context;
        let unpaired = plan.unpaired[side];
        let is_not_in = plan.join.kind == JoinKind::NotIn;
        if unpaired == Unpaired::None || is_not_in && right.has_null() {
            return Ok(());
        }
        let (len, batch_rows) = match rows {
            Probes::Columns(fields) => (fields[0].len(), usize::MAX),
            Probes::Rows(rows) => (rows.len(), self.context.layout(side).batch_rows()),
        };
        for is_matched in [true, false].into_iter().filter(|&is_matched| unpaired.include(is_matched)) {
            self.chosen.resize(len, 0);
            let mut count = 0;
            for row in 0..len {
                self.chosen[count] = row as u32;
                count += usize::from(outcome(row) == Some(is_matched));
            }
            self.chosen.truncate(count);
            if is_not_in && right.has_rows() {
                self.drop_null_keys(side, rows);
            }
            for chosen in self.chosen.chunks(batch_rows) {
                self.scratch.reset();
                let picked = match rows {
                    Probes::Columns(fields) => Picked::of_arrays(fields, chosen, 0),
                    Probes::Rows(rows) => Picked::Rows(rows.select(chosen, &self.scratch), self.context.packing(side)),
                };
                let picked = Sides::with(side, Some(&picked), None);
                plan.output.for_each_batch(picked, None, is_matched, |batch| self.outlet.write(batch))?;
            }
        }
        Ok(())
    }

    fn drop_null_keys(&mut self, side: Side, rows: Probes<'_>) {
        let input = &self.context.plan.inputs[side];
        match rows {
            Probes::Rows(rows) => self.chosen.retain(|&row| !input.has_null_key(rows, row as usize)),
            Probes::Columns(fields) => {
                let valid = input.valid_keys(fields);
                self.chosen.retain(|&row| valid.as_ref().is_none_or(|valid| valid.is_valid(row as usize)));
            }
        }
    }
}
