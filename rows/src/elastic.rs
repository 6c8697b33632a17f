//! A sink that is planned again while its input comes.
//!
//! The source's threads keep their writers, but those only lead to *seats*, where the phase's own writers sit. When
//! the share changes, one thread waits for the batches under way, finishes every seat's writer, and plans again. New
//! writers sit down as batches come. If the plan has fewer workers than there are threads, these share the seats.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use parking_lot::{Mutex, RwLock, RwLockWriteGuard};

use crate::flow::{Sink, Turn, Writer};
use crate::memory::Planner;
use crate::{Error, Result};

/// The phase in which an operator reads an input, if its writers can be finished and replaced at any batch.
///
/// A part of an ordered stream may pass through several writers, so none may wait for its turn.
pub trait InputPhase: Sync {
    /// What the writers of one plan go by.
    type Plan: Send + Sync;

    /// Calls [`Planner::plan_elastic`], and returns the number of workers and their plan. All writers of the `earlier`
    /// plan have finished.
    ///
    /// # Errors
    /// Any error ends the job.
    fn plan(&self, planner: &mut Planner, threads: usize, earlier: Option<Self::Plan>) -> Result<(usize, Self::Plan)>;

    /// Whether a larger share would repay a new start.
    fn wants_more(&self, plan: &Self::Plan) -> bool {
        let _ = plan;
        true
    }

    /// The writer of the worker with this `number`.
    fn writer(&self, number: usize, plan: &Self::Plan) -> Box<dyn Writer + '_>;
}

/// Makes an [`InputPhase`] a [`Sink`].
pub struct ElasticSink<'a, P: InputPhase> {
    phase: P,
    state: State<'a, P>,
}

struct State<'a, P: InputPhase> {
    planner: &'a mut Planner,
    workers: usize,
    /// It is gone if planning has failed.
    plan: Option<P::Plan>,
}

struct Crew<'sink, 'a, P: InputPhase> {
    phase: &'sink P,
    state: RwLock<&'sink mut State<'a, P>>,
    seats: Vec<Mutex<Option<Box<dyn Writer + 'sink>>>>,
}

struct Member<'sink, 'a, P: InputPhase> {
    crew: Arc<Crew<'sink, 'a, P>>,
    number: usize,
}

impl<'a, P: InputPhase> ElasticSink<'a, P> {
    /// Plans `phase` for up to so many `threads`.
    ///
    /// # Errors
    /// Those of [`InputPhase::plan`].
    pub fn new(phase: P, planner: &'a mut Planner, threads: usize) -> Result<Self> {
        let (workers, plan) = phase.plan(planner, threads, None)?;
        Ok(Self { phase, state: State { planner, workers, plan: Some(plan) } })
    }

    /// The phase, and its last plan.
    ///
    /// # Errors
    /// [`Error::Cancelled`] if its source went on after an error.
    pub fn into_parts(self) -> Result<(P, P::Plan)> {
        Ok((self.phase, self.state.plan.ok_or(Error::Cancelled)?))
    }
}

impl<P: InputPhase> Sink for ElasticSink<'_, P> {
    fn writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer + '_>>> {
        let count = self.state.workers.min(most);
        let seats = (0..count).map(|_| Mutex::new(None)).collect();
        let crew = Arc::new(Crew { phase: &self.phase, state: RwLock::new(&mut self.state), seats });
        Ok((0..count).map(|number| Box::new(Member { crew: crew.clone(), number }) as _).collect())
    }
}

impl<P: InputPhase> Crew<'_, '_, P> {
    fn is_due(&self, state: &State<'_, P>) -> bool {
        let wants_more = || state.plan.as_ref().is_some_and(|plan| self.phase.wants_more(plan));
        state.planner.is_due() && (state.planner.is_above_share() || wants_more())
    }

    fn plan_again(&self, state: &mut State<'_, P>) -> Result<()> {
        let earlier = state.plan.take().ok_or(Error::Cancelled)?;
        (0..self.seats.len()).try_for_each(|seat| self.vacate(seat))?;
        let (workers, plan) = self.phase.plan(state.planner, self.seats.len(), Some(earlier))?;
        (state.workers, state.plan) = (workers, Some(plan));
        Ok(())
    }

    fn vacate(&self, seat: usize) -> Result<()> {
        self.seats[seat].lock().take().map_or(Ok(()), Writer::finish)
    }
}

impl<P: InputPhase> Member<'_, '_, P> {
    fn with_writer(&self, call: impl FnOnce(&mut dyn Writer) -> Result<()>) -> Result<()> {
        let crew = &*self.crew;
        let mut state = crew.state.read();
        if crew.is_due(&state) {
            drop(state);
            let mut alone = crew.state.write();
            // Another thread may have been first.
            if crew.is_due(&alone) {
                crew.plan_again(&mut alone)?;
            }
            state = RwLockWriteGuard::downgrade(alone);
        }
        let (plan, seat) = (state.plan.as_ref().ok_or(Error::Cancelled)?, self.number % state.workers);
        call(&mut **crew.seats[seat].lock().get_or_insert_with(|| crew.phase.writer(seat, plan)))
    }
}

impl<P: InputPhase> Writer for Member<'_, '_, P> {
    fn write(&mut self, batch: RecordBatch, turn: &Turn<'_>) -> Result<()> {
        self.with_writer(|writer| writer.write(batch, turn))
    }

    fn end_part(&mut self, turn: &Turn<'_>) -> Result<()> {
        self.with_writer(|writer| writer.end_part(turn))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let state = self.crew.state.read();
        self.crew.vacate(self.number % state.workers)
    }
}

impl<P: InputPhase> fmt::Debug for ElasticSink<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ElasticSink").field("workers", &self.state.workers).finish_non_exhaustive()
    }
}
