//! One side's way into its partitions. Rows are narrow until one does not fit, and wide from then on.

use std::sync::OnceLock;

use pagestore_rows::arrow::array::ArrayRef;
use pagestore_rows::convert::Stage;
use pagestore_rows::row::Rows;
use pagestore_rows::store::{Partitioner, Partitions, RowAppender, RowList};
use pagestore_rows::{Facts, Packing, Result, Role};

use crate::context::Context;
use crate::join::Technique;
use crate::side::Side;

/// The partitions that all workers fill.
pub(crate) struct Scatter<'a> {
    context: Context<'a>,
    side: Side,
    /// For each field, if narrow rows are wanted.
    facts: Option<Vec<Facts>>,
    /// Whether the victim policy may give partitions up while they fill.
    has_victims: bool,
    fan_out: OnceLock<usize>,
    wide: OnceLock<Partitions>,
    narrow: OnceLock<Partitions>,
}

/// One worker's ends of them.
pub(crate) struct Scatterer<'a> {
    scatter: &'a Scatter<'a>,
    max_open: usize,
    stage: Option<(Stage, bool)>,
    open: Option<(&'a Partitions, Partitioner)>,
}

impl<'a> Scatter<'a> {
    pub(crate) fn new(context: Context<'a>, side: Side, facts: Option<Vec<Facts>>, has_victims: bool) -> Self {
        let facts = facts.filter(|_| context.plan.uses(Technique::NarrowRows));
        Self {
            context,
            side,
            facts,
            has_victims,
            fan_out: OnceLock::new(),
            wide: OnceLock::new(),
            narrow: OnceLock::new(),
        }
    }

    /// With open pages for up to `max_open` partitions.
    pub(crate) fn scatterer(&self, max_open: usize) -> Scatterer<'_> {
        Scatterer { scatter: self, max_open, stage: None, open: None }
    }

    /// The rows of each partition, and their [group](Partitions::group). There are so many partitions if no row has come.
    pub(crate) fn into_lists(self, fan_out: usize) -> Result<(Vec<RowList>, usize)> {
        let group = [&self.wide, &self.narrow].into_iter().filter_map(OnceLock::get).map(Partitions::group).max();
        Ok((self.in_one_layout(fan_out)?, group.unwrap_or(1)))
    }

    fn in_one_layout(self, fan_out: usize) -> Result<Vec<RowList>> {
        let Self { context, side, wide, narrow, .. } = self;
        let (wide, narrow) = match [wide, narrow].map(|partitions| partitions.into_inner().map(Partitions::into_lists))
        {
            [Some(wide), Some(narrow)] => (wide, narrow),
            [Some(lists), None] | [None, Some(lists)] => return Ok(lists),
            [None, None] => return Ok(Partitions::new(context.pages, context.layout(side), fan_out).into_lists()),
        };
        let packing = context.packing(side).expect("there are narrow rows");
        let mut stage = Stage::new(context.layout(side));
        let widen = |(mut wide, narrow): (RowList, RowList)| {
            if narrow.is_given_up() {
                wide.give_up();
            }
            let mut appender = RowAppender::new(wide);
            narrow.drain(|rows| {
                context.driver.check()?;
                packing.widen(rows, &mut stage, |rows| appender.append(rows))
            })?;
            Ok(appender.take())
        };
        wide.into_iter().zip(narrow).map(widen).collect()
    }
}

impl Scatterer<'_> {
    /// Makes rows of `fields`. `place` gets each chunk of them with the index of its first row, and the partitioner to
    /// put it in. The first rows of any worker decide the `fan_out`.
    pub(crate) fn write(
        &mut self,
        fields: &[ArrayRef],
        fan_out: impl Fn(Rows<'_>) -> usize,
        mut place: impl FnMut(Rows<'_>, usize, &mut Partitioner) -> Result<()>,
    ) -> Result<()> {
        let scatter @ &Scatter { context, side, .. } = self.scatter;
        let choose =
            || Packing::new(context.layout(side), &vec![Role::Carried; fields.len()], scatter.facts.as_ref()?, fields);
        let packing = context.packings[side].get_or_init(choose).as_ref();
        let packed = packing.map(|packing| packing.pack(fields)).transpose()?.flatten();
        let (layout, partitions) = match packing.filter(|_| packed.is_some()) {
            Some(packing) => (packing.layout(), &scatter.narrow),
            None => (context.layout(side), &scatter.wide),
        };
        if self.stage.take_if(|(_, is_narrow)| *is_narrow != packed.is_some()).is_some() {
            self.close();
        }
        let (stage, _) = self.stage.get_or_insert_with(|| (Stage::new(layout), packed.is_some()));
        stage.for_each_chunk(packed.as_deref().unwrap_or(fields), fields[0].len(), |rows, start| {
            let (_, partitioner) = self.open.get_or_insert_with(|| {
                let partitions = partitions.get_or_init(|| {
                    let empty = Partitions::new(context.pages, layout, *scatter.fan_out.get_or_init(|| fan_out(rows)));
                    if scatter.has_victims { empty.victims(context.pages, &context.plan.join.victims) } else { empty }
                });
                (partitions, partitions.partitioner_within(self.max_open))
            });
            place(rows, start, partitioner)
        })
    }

    /// Hands its rows over.
    pub(crate) fn close(&mut self) {
        if let Some((partitions, partitioner)) = self.open.take() {
            partitions.collect(partitioner);
        }
    }
}
