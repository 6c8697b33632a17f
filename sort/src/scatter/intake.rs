//! Makes rows of the input. The first batch decides whether they are narrow.
//!
//! From the first misfit on, rows are wide and wait in one list. All rows are then scattered again as wide ones.

use std::sync::OnceLock;

use pagestore_rows::arrow::array::{ArrayRef, RecordBatch};
use pagestore_rows::convert::Stage;
use pagestore_rows::memory::Planner;
use pagestore_rows::store::{BLOCK_BYTES, RowAppender, RowList};
use pagestore_rows::{BufferManager, Driver, Facts, InputPhase, Result, Turn, Writer};
use parking_lot::Mutex;

use super::Scatter;
use super::buckets::BucketWriter;
use crate::memory;
use crate::merge::Bucket;
use crate::plan::{Plan, RowNumbers};
use crate::sort::Technique;

pub(crate) struct Intake<'a, 'pages> {
    pages: &'pages BufferManager,
    wide: &'a Plan,
    narrow: &'a OnceLock<Option<Plan>>,
    numbers: RowNumbers,
    row_count_hint: Option<u64>,
    /// Those of each field, unless the input is too small to be made narrow.
    facts: Option<Vec<Facts>>,
    scatter: OnceLock<Scatter<'pages>>,
    wide_rows: Mutex<RowList>,
}

struct IntakeWriter<'sink, 'a, 'pages> {
    intake: &'sink Intake<'a, 'pages>,
    bytes: usize,
    scattering: Option<(Stage, BucketWriter<'sink>)>,
    waiting: Option<(Stage, RowAppender)>,
}

impl<'a: 'pages, 'pages> Intake<'a, 'pages> {
    pub(crate) fn new(
        pages: &'pages BufferManager,
        wide: &'a Plan,
        narrow: &'a OnceLock<Option<Plan>>,
        (row_count_hint, facts): (Option<u64>, Option<Vec<Facts>>),
    ) -> Self {
        let wide_rows = Mutex::new(RowList::new(pages, &wide.layout));
        Self {
            pages,
            wide,
            narrow,
            numbers: RowNumbers::default(),
            row_count_hint,
            facts,
            scatter: OnceLock::new(),
            wide_rows,
        }
    }

    /// The buckets with their plan, and the rows that came too late to be narrow.
    pub(crate) fn finish(self, bytes_each: usize) -> Result<(&'a Plan, Vec<Bucket>, RowList)> {
        let plan = self.narrow.get().and_then(Option::as_ref).unwrap_or(self.wide);
        let buckets = self.scatter.into_inner().map_or(Ok(Vec::new()), |scatter| scatter.into_buckets(bytes_each))?;
        Ok((plan, buckets, self.wide_rows.into_inner()))
    }

    /// The first call chooses the layout, by its `sample` of the fields.
    fn scatter(&self, sample: &[ArrayRef]) -> &Scatter<'pages> {
        self.scatter.get_or_init(|| {
            let facts = self.facts.as_deref();
            let choose = || self.wide.narrow(facts.filter(|_| self.wide.uses(Technique::NarrowRows))?, sample);
            let plan = self.narrow.get_or_init(choose).as_ref().unwrap_or(self.wide);
            Scatter::new(self.pages, plan, self.row_count_hint, facts.unwrap_or_default())
        })
    }
}

impl<'a: 'pages, 'pages> InputPhase for Intake<'a, 'pages> {
    /// The bytes of each worker.
    type Plan = usize;

    fn plan(&self, planner: &mut Planner, threads: usize, _: Option<usize>) -> Result<(usize, usize)> {
        divide(planner, threads, self.wide, self.row_count_hint)
    }

    /// The ranges are chosen once, and full pages use a larger budget by themselves.
    fn wants_more(&self, _: &usize) -> bool {
        false
    }

    fn writer(&self, _: usize, &bytes: &usize) -> Box<dyn Writer + '_> {
        Box::new(IntakeWriter { intake: self, bytes, scattering: None, waiting: None })
    }
}

/// How many workers scatter about so many `rows`, and with how many bytes each.
fn divide(planner: &mut Planner, threads: usize, plan: &Plan, rows: Option<u64>) -> Result<(usize, usize)> {
    let (shares, _) =
        planner.plan_elastic(threads, |limits| memory::scattering(limits, &plan.layout, rows, plan.max_buckets))?;
    Ok((shares.workers, shares.bytes_each))
}

impl<'a: 'pages, 'pages> Writer for IntakeWriter<'_, 'a, 'pages> {
    fn write(&mut self, batch: RecordBatch, turn: &Turn<'_>) -> Result<()> {
        let Intake { wide, wide_rows, numbers, .. } = self.intake;
        let fields = wide.fields_of(&batch, numbers, turn)?;
        let scatter = self.intake.scatter(&fields);
        let packed = scatter.plan.packing.as_ref().map(|packing| packing.pack(&fields)).transpose()?;
        if let Some(None) = packed {
            self.scattering.take().into_iter().for_each(|(_, writer)| writer.finish());
            let start = || (Stage::new(&wide.layout), RowAppender::new(wide_rows.lock().sibling()));
            let (stage, appender) = self.waiting.get_or_insert_with(start);
            return stage.for_each_chunk(&fields, batch.num_rows(), |rows, _| appender.append(rows));
        }
        let start = || (Stage::new(&scatter.plan.layout), BucketWriter::new(scatter, self.bytes));
        let (stage, writer) = self.scattering.get_or_insert_with(start);
        stage.for_each_chunk(&packed.flatten().unwrap_or(fields), batch.num_rows(), |rows, _| writer.write(rows))
    }

    fn end_part(&mut self, turn: &Turn<'_>) -> Result<()> {
        self.intake.numbers.end_part(turn);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.scattering.into_iter().for_each(|(_, writer)| writer.finish());
        if let Some((_, mut appender)) = self.waiting {
            self.intake.wide_rows.lock().append(appender.take());
        }
        Ok(())
    }
}

/// Scatters the rows of `narrow` buckets and the `wide` rows, each given with their plan, into wide buckets.
pub(crate) fn scatter_wide(
    planner: &mut Planner,
    driver: &Driver,
    (narrow, buckets): (&Plan, Vec<Bucket>),
    (wide, wide_rows): (&Plan, RowList),
) -> Result<Vec<Bucket>> {
    let packing = narrow.packing.as_ref().expect("only narrow rows have misfits");
    let narrow_rows: Vec<_> =
        buckets.into_iter().flat_map(|bucket| bucket.runs.into_iter().chain([bucket.unsorted])).collect();
    let rows = narrow_rows.iter().map(RowList::len).sum::<usize>() + wide_rows.len();
    let (pages, rows) = (&planner.pages().clone(), Some(rows as u64));
    let scatter = Scatter::new(pages, wide, rows, &[]);
    // The wide rows go first. They are in the order of the input, and so make the better sample.
    let lists = [(wide_rows, false)].into_iter().chain(narrow_rows.into_iter().map(|list| (list, true)));
    let blocks = lists.flat_map(|(list, is_narrow)| list.into_blocks().map(move |block| (block, is_narrow)));
    let mut blocks = blocks.peekable();
    loop {
        let (workers, bytes_each) = divide(planner, driver.threads(), wide, rows)?;
        // Each also pins the block that it reads.
        let bytes = bytes_each - BLOCK_BYTES;
        let mut workers: Vec<_> =
            (0..workers).map(|_| (Stage::new(&wide.layout), BucketWriter::new(&scatter, bytes))).collect();
        driver.share(&mut workers, planner.until_due(&mut blocks), |(stage, writer), (block, is_narrow)| {
            block?.pages().try_for_each(|rows| {
                if is_narrow { packing.widen(rows, stage, |rows| writer.write(rows)) } else { writer.write(rows) }
            })
        })?;
        workers.into_iter().for_each(|(_, writer)| writer.finish());
        if blocks.peek().is_none() {
            return scatter.into_buckets(bytes);
        }
    }
}
