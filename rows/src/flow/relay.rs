//! A stream that is computed from another, batch by batch, on the same threads.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::{Batches, Driver, Outlet, Sink, Source, Turn, Writer};
use crate::Result;

impl Batches {
    /// The batches of `schema` that `step` writes for each batch of this stream. They have no order, but `step` can
    /// wait for its batch's turn.
    pub fn relay<F>(self, schema: SchemaRef, step: F) -> Self
    where
        F: Fn(RecordBatch, &Turn<'_>, &mut Outlet<'_>) -> Result<()> + Send + Sync + 'static,
    {
        Self::new(Relay { input: self, schema, step: Box::new(step) })
    }
}

type Step = dyn Fn(RecordBatch, &Turn<'_>, &mut Outlet<'_>) -> Result<()> + Send + Sync;

struct Relay {
    input: Batches,
    schema: SchemaRef,
    step: Box<Step>,
}

/// Opens the next sink only when the input is ready to write, so that it takes no memory before.
struct RelaySink<'a> {
    driver: &'a Driver,
    step: &'a Step,
    next: Option<&'a mut dyn Sink>,
    outlets: Vec<Outlet<'a>>,
}

impl Source for Relay {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn row_count_hint(&self) -> Option<u64> {
        self.input.row_count_hint()
    }

    fn drain(self: Box<Self>, driver: &Driver, sink: &mut dyn Sink) -> Result<()> {
        let mut relay = RelaySink { driver, step: &*self.step, next: Some(sink), outlets: Vec::new() };
        self.input.drain(driver, &mut relay)?;
        driver.finish(relay.outlets)
    }
}

impl Sink for RelaySink<'_> {
    fn writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer + '_>>> {
        if let Some(next) = self.next.take() {
            self.outlets = self.driver.open(next, most)?;
        }
        Ok(self.outlets.iter_mut().map(|outlet| Box::new((self.step, outlet)) as _).collect())
    }
}

impl Writer for (&Step, &mut Outlet<'_>) {
    fn write(&mut self, batch: RecordBatch, turn: &Turn<'_>) -> Result<()> {
        self.0(batch, turn, self.1)
    }
}
