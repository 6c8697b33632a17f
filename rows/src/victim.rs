//! Which partitions an operator gives up when it cannot keep them all in memory.

use std::cmp::Reverse;
use std::sync::Arc;

use parking_lot::Mutex;

/// The names that [`by_name`] knows. The first is the default.
pub const NAMES: &[&str] = &["most-spilled", "largest", "smallest", "round-robin", "random"];

/// What is known about a partition without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionSummary {
    /// Its number.
    pub index: usize,
    /// How many rows it has.
    pub rows: usize,
    /// The size of its pages.
    pub bytes: usize,
    /// How much of that has been evicted already.
    pub spilled_bytes: usize,
}

/// Chooses the partitions to give up.
///
/// While partitions fill, the pages of those that are given up are the first that the default
/// eviction policy takes. A grouping then finishes the others first. A join indexes the others, and
/// spills the probe rows of these. A sort must still read its partitions in the order of their keys.
pub trait VictimPolicy: Send + Sync {
    /// Returns the [`index`](PartitionSummary::index) of one or more of `kept`, the first to go first.
    ///
    /// Only as many are given up as it takes. If they are too few, the policy is asked again. Any
    /// other answer, or a panic, fails the job with [`Error::Policy`](crate::Error::Policy).
    fn choose(&self, kept: &[PartitionSummary]) -> Vec<usize>;

    /// Whether to ask it while the partitions fill. If not, only a join asks, when its build side has ended.
    fn acts_early(&self) -> bool {
        true
    }
}

/// The default: lets eviction take the partitions that are needed last, and gives up what it has taken most of.
#[derive(Clone, Copy, Debug, Default)]
pub struct MostSpilled;

/// Gives up the partition with the most bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Largest;

/// Gives up the partition with the fewest bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Smallest;

/// Gives up the partition after the one that it gave up last.
#[derive(Debug, Default)]
pub struct RoundRobin(Mutex<usize>);

/// Gives up any partition. The seed is fixed, so that a run can be repeated.
#[derive(Debug)]
pub struct Random(Mutex<fastrand::Rng>);

impl Default for Random {
    fn default() -> Self {
        Self(Mutex::new(fastrand::Rng::with_seed(1)))
    }
}

impl VictimPolicy for MostSpilled {
    fn choose(&self, kept: &[PartitionSummary]) -> Vec<usize> {
        ordered_by(kept, |partition| Reverse((partition.spilled_bytes * 16 / partition.bytes.max(1), partition.bytes)))
    }

    fn acts_early(&self) -> bool {
        false
    }
}

impl VictimPolicy for Largest {
    fn choose(&self, kept: &[PartitionSummary]) -> Vec<usize> {
        ordered_by(kept, |partition| Reverse((partition.bytes, partition.rows)))
    }
}

impl VictimPolicy for Smallest {
    fn choose(&self, kept: &[PartitionSummary]) -> Vec<usize> {
        ordered_by(kept, |partition| (partition.bytes, partition.rows))
    }
}

impl VictimPolicy for RoundRobin {
    fn choose(&self, kept: &[PartitionSummary]) -> Vec<usize> {
        let mut next = self.0.lock();
        let victim = kept.iter().map(|partition| partition.index).min_by_key(|index| index.wrapping_sub(*next));
        victim.inspect(|victim| *next = victim + 1).into_iter().collect()
    }
}

impl VictimPolicy for Random {
    fn choose(&self, kept: &[PartitionSummary]) -> Vec<usize> {
        self.0.lock().choice(kept).map(|partition| partition.index).into_iter().collect()
    }
}

/// A new built-in policy, if `name` is one of [`NAMES`].
pub fn by_name(name: &str) -> Option<Arc<dyn VictimPolicy>> {
    Some(match name {
        "most-spilled" => Arc::new(MostSpilled),
        "largest" => Arc::new(Largest),
        "smallest" => Arc::new(Smallest),
        "round-robin" => Arc::new(RoundRobin::default()),
        "random" => Arc::new(Random::default()),
        _ => return None,
    })
}

impl std::fmt::Debug for dyn VictimPolicy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("VictimPolicy")
    }
}

fn ordered_by<K: Ord>(kept: &[PartitionSummary], key: impl FnMut(&PartitionSummary) -> K) -> Vec<usize> {
    let mut kept = kept.to_vec();
    kept.sort_by_key(key);
    kept.into_iter().map(|partition| partition.index).collect()
}
