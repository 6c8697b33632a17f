//! The probe side's sink. A row is joined at once if its partition was kept, straight from its columns, and spilled if not.

mod divert;
mod finder;
mod matcher;
mod output;
mod residents;

use divert::Diverter;
use finder::Finder;
pub(crate) use finder::RowLookups;
use matcher::SPILLED;
pub(crate) use matcher::{Matcher, Meeting, Probes};
pub(crate) use output::Output;
use pagestore_rows::arrow::array::RecordBatch;
use pagestore_rows::convert::Stage;
use pagestore_rows::row::RowId;
use pagestore_rows::store::RowList;
use pagestore_rows::{Facts, Outlet, Result, Sink, Turn, Writer};
pub(crate) use residents::Residents;

use crate::build::{Built, Table};
use crate::context::Context;
use crate::scatter::Scatter;
use crate::side::{Side, Sides};

pub(crate) struct ProbeSink<'a, 'table, 'sink> {
    context: Context<'a>,
    /// Without the partitions that have moved into the table.
    built: Built,
    residents: Residents,
    table: Table<'table>,
    /// The probe side's rows for the other partitions.
    spilled: Scatter<'a>,
    outlets: Vec<Outlet<'sink>>,
}

/// What is left to join when the probe side has been read.
pub(crate) struct Spilled<'a> {
    context: Context<'a>,
    built: Built,
    probes: Scatter<'a>,
}

impl<'a, 'table, 'sink> ProbeSink<'a, 'table, 'sink> {
    /// Spilled rows become narrow if it is given the `facts` of their fields.
    pub(crate) fn new(
        context: Context<'a>,
        (built, residents, table): (Built, Residents, Table<'table>),
        facts: Option<Vec<Facts>>,
        outlets: Vec<Outlet<'sink>>,
    ) -> Self {
        let spilled = Scatter::new(context, built.side.other(), facts, false);
        Self { context, built, residents, table, spilled, outlets }
    }

    pub(crate) fn finish(self) -> (Vec<Outlet<'sink>>, Spilled<'a>) {
        (
            self.outlets,
            Spilled { context: self.context, built: Built { bloom: None, ..self.built }, probes: self.spilled },
        )
    }
}

impl Spilled<'_> {
    pub(crate) fn into_pairs(self) -> Result<Vec<Sides<RowList>>> {
        let Built { side, partitions, null_keys, .. } = self.built;
        let probes = self.probes.into_lists(partitions.len())?;
        let no_rows = RowList::new(self.context.pages, self.context.layout(side.other()));
        let pairs = partitions.into_iter().zip(probes).chain([(null_keys, no_rows)]);
        let pairs = pairs.filter(|(build, probe)| !build.is_empty() || !probe.is_empty());
        Ok(pairs.map(|(build, probe)| Sides::with(side, build, probe)).collect())
    }
}

impl Sink for ProbeSink<'_, '_, '_> {
    fn writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer + '_>>> {
        let Self { context, built, residents, table, spilled, outlets } = self;
        let (plan, side) = (context.plan, built.side.other());
        let (spills, keys) = (residents.is_kept.contains(&false), context.layout(side).with_payload([])?);
        let mut writers: Vec<Box<dyn Writer>> = Vec::new();
        for outlet in outlets.iter_mut().take(residents.workers.min(most)) {
            let (is_kept, bloom, scatterer) = (&residents.is_kept, built.bloom.as_deref(), spilled.scatterer());
            writers.push(Box::new(ProbeWriter {
                context: *context,
                side,
                table,
                finder: Finder::new(plan, table, Stage::new(&keys)),
                diverter: spills.then_some(Diverter::new(plan.join.hasher, table, is_kept, bloom, scatterer)),
                matcher: Matcher::new(*context),
                output: Output::new(*context, outlet),
                can_pad: !spills && plan.can_pad(side),
                firsts: Vec::new(),
            }));
        }
        Ok(writers)
    }
}

struct ProbeWriter<'a, 'sink> {
    context: Context<'a>,
    side: Side,
    table: &'a Table<'a>,
    finder: Finder<'a>,
    diverter: Option<Diverter<'a>>,
    matcher: Matcher<'a>,
    output: Output<'a, 'sink>,
    can_pad: bool,
    firsts: Vec<RowId>,
}

impl Writer for ProbeWriter<'_, '_> {
    fn write(&mut self, batch: RecordBatch, _: &Turn<'_>) -> Result<()> {
        let Self { context, side, table, finder, matcher, output, firsts, .. } = self;
        let (fields, valid_keys) = context.fields_of(*side, &batch)?;
        let keys = &fields[..context.plan.join.keys.len()];
        // The table has no row with a key that cannot match, so such a probe row finds nothing, as it should.
        firsts.clear();
        match &mut self.diverter {
            Some(diverter) => diverter.divert(finder, (&fields, keys, valid_keys.as_ref()), firsts)?,
            None => finder.find(keys, firsts)?,
        }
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
