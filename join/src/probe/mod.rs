//! The probe side's sink. A row is joined at once if its partition was kept, straight from its columns, and spilled if not.

mod divert;
mod finder;
mod matcher;
mod output;
mod pair;
mod residents;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use divert::Diverter;
use finder::Finder;
pub(crate) use finder::RowLookups;
use matcher::SPILLED;
pub(crate) use matcher::{Matcher, Meeting, Probes};
pub(crate) use output::Output;
use pagestore_rows::arrow::array::RecordBatch;
use pagestore_rows::convert::Stage;
use pagestore_rows::memory::Planner;
use pagestore_rows::row::{Layout, RowId};
use pagestore_rows::store::RowList;
use pagestore_rows::{Facts, InputPhase, Outlet, Result, Turn, Writer};
pub(crate) use pair::Pair;
use parking_lot::Mutex;
use residents::{Residents, Waiting};

use crate::build::{Built, Marked, TableMemory};
use crate::context::Context;
use crate::kind::Unpaired;
use crate::scatter::Scatter;
use crate::side::Side;

pub(crate) struct ProbePhase<'a, 'sink> {
    context: Context<'a>,
    side: Side,
    keys: Arc<Layout>,
    /// Until it is first indexed.
    built: Mutex<Option<Built>>,
    row_count_hint: Option<u64>,
    rows_seen: AtomicU64,
    /// The probe side's rows for the partitions that are given up.
    spilled: Scatter<'a>,
    outlets: Vec<Mutex<Outlet<'sink>>>,
}

impl<'a, 'sink> ProbePhase<'a, 'sink> {
    /// Spilled rows become narrow if it is given the `facts` of their fields.
    pub(crate) fn new(
        context: Context<'a>,
        built: Built,
        (row_count_hint, facts): (Option<u64>, Option<Vec<Facts>>),
        outlets: Vec<Outlet<'sink>>,
    ) -> Result<Self> {
        let side = built.side.other();
        Ok(Self {
            context,
            side,
            keys: context.layout(side).with_payload([])?,
            built: Mutex::new(Some(built)),
            row_count_hint,
            rows_seen: 0.into(),
            spilled: Scatter::new(context, side, facts, false),
            outlets: outlets.into_iter().map(Mutex::new).collect(),
        })
    }

    /// Finishes the partitions that have met all their probe rows, and returns the others.
    pub(crate) fn finish(self, residents: Arc<Residents>) -> Result<(Vec<Outlet<'sink>>, Vec<Pair>)> {
        let Self { context, side, spilled, outlets, .. } = self;
        let mut outlets: Vec<_> = outlets.into_iter().map(Mutex::into_inner).collect();
        let (builds, null_keys) = alone(residents)
            .end(|table, are_open| write_unpaired(context, side.other(), table, are_open, &mut outlets))?;
        let (probes, group) = spilled.into_lists(builds.len())?;

        let mut united: Vec<Marked> = Vec::new();
        for (at, build) in builds.into_iter().enumerate() {
            match united.last_mut() {
                Some(first) if at % group > 0 => first.append(build)?,
                _ => united.push(build),
            }
        }
        let without_keys = (Marked { rows: null_keys, matched: 0 }, RowList::new(context.pages, context.layout(side)));
        let pairs = united.into_iter().zip(RowList::unite(probes, group)).chain([without_keys]);
        let pairs = pairs.map(|(build, probe)| Pair::new(side.other(), build, probe));
        Ok((outlets, pairs.filter(|pair| pair.len() > 0).collect()))
    }

    fn rows_to_come(&self) -> Option<u64> {
        self.row_count_hint.map(|rows| rows.saturating_sub(self.rows_seen.load(Relaxed)))
    }
}

fn alone(residents: Arc<Residents>) -> Residents {
    Arc::into_inner(residents).expect("all writers have finished")
}

/// Writes the table's rows that come out by themselves, now that it is known which have matched.
fn write_unpaired(
    context: Context<'_>,
    side: Side,
    table: &TableMemory,
    are_open: &[bool],
    outlets: &mut [Outlet<'_>],
) -> Result<()> {
    if context.plan.unpaired[side] == Unpaired::None {
        return Ok(());
    }
    let outputs = outlets.iter_mut().map(|outlet| Output::new(context, outlet));
    let pages = table.pages_with_marks().filter(|&(partition, ..)| !are_open[partition]);
    context.driver.share(outputs, pages, |output, (_, rows, is_marked)| {
        output.unpaired(side, Probes::Rows(rows), |row| Some(is_marked(row)))
    })
}

impl InputPhase for ProbePhase<'_, '_> {
    type Plan = Arc<Residents>;

    fn plan(&self, planner: &mut Planner, threads: usize, earlier: Option<Self::Plan>) -> Result<(usize, Self::Plan)> {
        self.context.pages.begin_phase("join: index");
        let waiting = match earlier {
            Some(residents) => alone(residents).leave()?,
            None => Waiting::new(self.built.lock().take().expect("this is the first plan")),
        };
        let residents = waiting.settle(self.context, planner, threads.min(self.outlets.len()), self.rows_to_come())?;
        self.context.pages.begin_phase("join: probe");
        Ok((residents.workers, Arc::new(residents)))
    }

    /// A partition that comes back is read and indexed once more, which only as many probe rows repay.
    fn wants_more(&self, residents: &Self::Plan) -> bool {
        let build_rows = residents.table().rows.len() + residents.spilled_rows();
        residents.is_kept.contains(&false) && self.rows_to_come().is_none_or(|rows| rows >= build_rows as u64)
    }

    fn writer(&self, number: usize, residents: &Self::Plan) -> Box<dyn Writer + '_> {
        let (plan, spills) = (self.context.plan, residents.is_kept.contains(&false));
        Box::new(ProbeWriter {
            phase: self,
            residents: residents.clone(),
            number,
            finder: Finder::new(plan, Stage::new(&self.keys)),
            diverter: spills.then(|| Diverter::new(plan.join.hasher, self.spilled.scatterer(residents.max_open))),
            matcher: Matcher::new(self.context),
            can_pad: !spills && plan.can_pad(self.side),
            firsts: Vec::new(),
        })
    }
}

struct ProbeWriter<'a, 'sink> {
    phase: &'a ProbePhase<'a, 'sink>,
    residents: Arc<Residents>,
    number: usize,
    finder: Finder<'a>,
    diverter: Option<Diverter<'a>>,
    matcher: Matcher<'a>,
    can_pad: bool,
    firsts: Vec<RowId>,
}

impl Writer for ProbeWriter<'_, '_> {
    fn write(&mut self, batch: RecordBatch, _: &Turn<'_>) -> Result<()> {
        let Self { phase, residents, finder, matcher, firsts, .. } = self;
        let (ProbePhase { context, side, .. }, table) = (*phase, residents.table());
        phase.rows_seen.fetch_add(batch.num_rows() as u64, Relaxed);
        let (fields, valid_keys) = context.fields_of(*side, &batch)?;
        let keys = &fields[..context.plan.join.keys.len()];
        // The table has no row with a key that cannot match, so such a probe row finds nothing, as it should.
        firsts.clear();
        match &mut self.diverter {
            Some(diverter) => diverter.divert(residents, finder, (&fields, keys, valid_keys.as_ref()), firsts)?,
            None => finder.find(table, keys, firsts)?,
        }
        let mut outlet = phase.outlets[self.number].lock();
        let output = &mut Output::new(*context, &mut outlet);
        let meeting = Meeting { table, build_side: side.other(), probes: Probes::Columns(&fields), firsts };
        if self.can_pad && matcher.pair_or_pad(meeting, output)? {
            return Ok(());
        }
        let is_matched = matcher.pair(meeting, output)?;
        output.unpaired(*side, meeting.probes, |row| (firsts[row] != SPILLED).then_some(is_matched[row]))
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.diverter.iter_mut().for_each(|diverter| diverter.scatterer.close());
        Ok(())
    }
}
