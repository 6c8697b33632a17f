//! Follows the matches of some probe rows from the first of each, and writes the pairs.

use pagestore_rows::arrow::array::{ArrayRef, BooleanArray};
use pagestore_rows::arrow::buffer::BooleanBuffer;
use pagestore_rows::cpu::{are_below, prefetch};
use pagestore_rows::row::{Bump, RowId, Rows};
use pagestore_rows::{Error, Result};

use super::Output;
use crate::build::{NO_ROW, Table};
use crate::context::Context;
use crate::join::Technique;
use crate::kind::Unpaired;
use crate::plan::{Picked, Repeats};
use crate::side::{Side, Sides};

/// In place of a first match, for a probe row that has been spilled. No row has this id either.
pub(super) const SPILLED: RowId = NO_ROW - 1;

const AHEAD: usize = 32;

/// Probe rows by their index, each with a row of the table.
#[derive(Default)]
struct Pairs {
    probes: Vec<u32>,
    builds: Vec<RowId>,
}

/// Some rows of the probe side.
#[derive(Clone, Copy)]
pub(crate) enum Probes<'a> {
    /// One array for each field.
    Columns(&'a [ArrayRef]),
    Rows(Rows<'a>),
}

/// Some probe rows and the table that they meet.
#[derive(Clone, Copy)]
pub(crate) struct Meeting<'a> {
    pub(crate) table: &'a Table<'a>,
    pub(crate) build_side: Side,
    pub(crate) probes: Probes<'a>,
    /// The first match of each probe row.
    pub(crate) firsts: &'a [RowId],
}

pub(crate) struct Matcher<'a> {
    context: Context<'a>,
    /// Each probe row with the row that its chain has reached.
    active: Pairs,
    batch: Pairs,
    /// The most that one of the probe rows adds to a batch, if it can come more than once.
    probe_bytes: usize,
    is_matched: Vec<bool>,
    scratch: Bump,
}

impl<'a> Matcher<'a> {
    pub(crate) fn new(context: Context<'a>) -> Self {
        let (active, batch) = Default::default();
        Self { context, active, batch, probe_bytes: 0, is_matched: Vec::new(), scratch: Bump::new() }
    }

    /// Writes the pairs and marks the table's rows. Returns which probe rows have matched.
    pub(crate) fn pair(&mut self, meeting: Meeting<'_>, output: &mut Output<'_, '_>) -> Result<&[bool]> {
        let plan = self.context.plan;
        self.is_matched.clear();
        let matching = if plan.filter.is_none() { SPILLED } else { 0 };
        self.is_matched.extend(meeting.firsts.iter().map(|&first| first < matching));
        if plan.join.kind.has_pairs() || plan.filter.is_some() {
            self.follow_chains(meeting, output)?;
        } else if plan.unpaired[meeting.build_side] != Unpaired::None {
            mark_chains(meeting);
        }
        Ok(&self.is_matched)
    }

    /// Where no row has two matches and most have one, writes all probe rows as they are, beside their match or NULLs.
    /// Returns whether it has. The plan must [allow](crate::plan::Plan::can_pad) that.
    pub(super) fn pair_or_pad(&mut self, meeting: Meeting<'_>, output: &mut Output<'_, '_>) -> Result<bool> {
        let Meeting { table, build_side, firsts, .. } = meeting;
        let are_unmatched = BooleanBuffer::collect_bool(firsts.len(), |row| firsts[row] == NO_ROW);
        let pays = table.next.is_none() && 2 * are_unmatched.count_set_bits() <= firsts.len();
        let Some(&stand_in) = firsts.iter().find(|&&first| first < SPILLED).filter(|_| pays) else { return Ok(false) };
        let (are_unmatched, batch_rows) = (BooleanArray::from(are_unmatched), self.batch_rows(meeting));
        for (start, firsts) in (0..).step_by(batch_rows).zip(firsts.chunks(batch_rows)) {
            self.batch.probes.extend(start as u32..(start + firsts.len()) as u32);
            self.batch.builds.extend(firsts.iter().map(|&first| if first == NO_ROW { stand_in } else { first }));
            self.write_batch(meeting, Some((build_side, &are_unmatched.slice(start, firsts.len()))), output)?;
        }
        Ok(true)
    }

    fn batch_rows(&self, Meeting { build_side, probes, firsts, .. }: Meeting<'_>) -> usize {
        let [build, probe] = [build_side, build_side.other()].map(|side| self.context.layout(side).batch_rows());
        // Columns have been one batch already.
        build.min(if let Probes::Columns(_) = probes { probe.max(firsts.len()) } else { probe })
    }

    /// Steps all chains together, so that their loads overlap, and writes a batch whenever one is full.
    fn follow_chains(&mut self, meeting: Meeting<'_>, output: &mut Output<'_, '_>) -> Result<()> {
        let (plan, table, batch_rows) = (self.context.plan, meeting.table, self.batch_rows(meeting));
        self.probe_bytes = match meeting.probes {
            Probes::Columns(fields) if table.next.is_some() => fields.iter().map(Picked::bytes_each).sum(),
            _ => 0,
        };
        self.active.start(meeting.firsts);
        // One round takes one step on every chain.
        while !self.active.probes.is_empty() {
            let mut stepped = 0;
            while stepped < self.active.probes.len() {
                let steps = stepped..self.active.probes.len().min(stepped + batch_rows - self.batch.probes.len());
                self.batch.probes.extend_from_slice(&self.active.probes[steps.clone()]);
                self.batch.builds.extend_from_slice(&self.active.builds[steps.clone()]);
                stepped = steps.end;
                if self.batch.probes.len() == batch_rows {
                    self.write_batch(meeting, None, output)?;
                }
            }
            let Some(next) = table.next else { break };
            // One match decides a row that comes out by itself, unless rows of the table do too.
            let stops_early = !plan.join.kind.has_pairs() && plan.unpaired[meeting.build_side] == Unpaired::None;
            self.active.step(next, |probe| !(stops_early && self.is_matched[probe as usize]));
        }
        self.write_batch(meeting, None, output)
    }

    fn write_batch(
        &mut self,
        Meeting { table, build_side, probes, .. }: Meeting<'_>,
        padded: Option<(Side, &BooleanArray)>,
        output: &mut Output<'_, '_>,
    ) -> Result<()> {
        let Self { context, batch, scratch, .. } = self;
        let plan = context.plan;
        scratch.reset();
        let pick = |batch: &Pairs| {
            let gather = |ids: &[RowId]| Picked::Rows(table.rows.gather(ids, scratch), context.packing(build_side));
            let builds = match &table.columns {
                Some(columns) => columns.pick(&batch.builds),
                None => match plan.uses(Technique::Runs).then(|| Repeats::of(&batch.builds)).flatten() {
                    Some((repeats, distinct)) => Picked::Repeated(Box::new(gather(&distinct)), repeats),
                    None => gather(&batch.builds),
                },
            };
            let probes = match probes {
                Probes::Columns(fields) => Picked::of_arrays(fields, &batch.probes, self.probe_bytes),
                Probes::Rows(rows) => {
                    Picked::Rows(rows.select(&batch.probes, scratch), context.packing(build_side.other()))
                }
            };
            Sides::with(build_side, builds, probes)
        };
        // Equal keys are only candidates if there is a filter.
        if let Some((columns, predicate)) = &plan.filter {
            let mut passes = Vec::with_capacity(batch.probes.len());
            columns.for_each_batch(Sides(pick(batch).0.each_ref().map(Some)), None, true, |candidates| {
                let verdicts = predicate(&candidates)?;
                if verdicts.len() != candidates.num_rows() {
                    return Err(Error::Invalid("a join's filter must give one value for each pair".into()));
                }
                passes.extend(verdicts.iter().map(|verdict| verdict == Some(true)));
                Ok(())
            })?;
            batch.retain(&passes);
            batch.probes.iter().for_each(|&probe| self.is_matched[probe as usize] = true);
        }
        if plan.unpaired[build_side] != Unpaired::None {
            batch.builds.iter().for_each(|&id| _ = table.mark(id));
        }
        if plan.join.kind.has_pairs() {
            output.pairs(&pick(batch), padded)?;
        }
        batch.truncate(0);
        Ok(())
    }
}

/// For a join that only asks whether a row has a match. Whoever marks the first row of a chain marks the rest.
fn mark_chains(Meeting { table, firsts, .. }: Meeting<'_>) {
    for &first in firsts.iter().filter(|&&first| first < SPILLED && table.mark(first)) {
        let after = |&id: &RowId| table.next.map(|next| next[id as usize]).filter(|&id| id != NO_ROW);
        std::iter::successors(after(&first), after).for_each(|id| _ = table.mark(id));
    }
}

/// Each pair is written down, and the next overwrites it unless it counts. That takes no branch.
impl Pairs {
    fn start(&mut self, firsts: &[RowId]) {
        if are_below(firsts, SPILLED as usize) {
            self.truncate(0);
            self.probes.extend(0..firsts.len() as u32);
            return self.builds.extend_from_slice(firsts);
        }
        [&mut self.probes, &mut self.builds].into_iter().for_each(|side| side.resize(firsts.len(), 0));
        let (probes, builds, mut count) = (&mut self.probes[..], &mut self.builds[..], 0);
        for (probe, &first) in (0..).zip(firsts) {
            (probes[count], builds[count]) = (probe, first);
            count += usize::from(first < SPILLED);
        }
        self.truncate(count);
    }

    /// Moves each probe row that `goes_on` to the next row of its chain, if there is one.
    fn step(&mut self, next: &[RowId], goes_on: impl Fn(u32) -> bool) {
        let (probes, builds, mut count) = (&mut self.probes[..], &mut self.builds[..], 0);
        for at in 0..probes.len() {
            prefetch(next.as_ptr().wrapping_add(builds[(at + AHEAD).min(builds.len() - 1)] as usize));
            let (probe, id) = (probes[at], next[builds[at] as usize]);
            (probes[count], builds[count]) = (probe, id);
            count += usize::from((id != NO_ROW) & goes_on(probe));
        }
        self.truncate(count);
    }

    fn truncate(&mut self, len: usize) {
        self.probes.truncate(len);
        self.builds.truncate(len);
    }

    fn retain(&mut self, is_kept: &[bool]) {
        for side in [&mut self.probes, &mut self.builds] {
            let mut is_kept = is_kept.iter();
            side.retain(|_| is_kept.next() == Some(&true));
        }
    }
}
