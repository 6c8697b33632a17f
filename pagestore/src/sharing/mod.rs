//! How running jobs divide the memory that their minimums leave.
//!
//! A job that can give memory back makes a [claim](crate::Grant::claim). Whenever a claim, a grant or the budget
//! changes, the policy gives each claim a *share*. A job plans as if its share were all that is spare, and plans again
//! when it holds more than its share or could have much more.
//!
//! ```
//! use pagestore::sharing::{Claim, SharingPolicy};
//!
//! /// The latest job may have everything.
//! struct LastCome;
//!
//! impl SharingPolicy for LastCome {
//!     fn divide(&self, spare: usize, _: &[Claim], shares: &mut [usize]) {
//!         shares[shares.len() - 1] = spare;
//!     }
//! }
//!
//! let pages = pagestore::BufferManager::builder().sharing_policy(std::sync::Arc::new(LastCome)).build()?;
//! let (mut early, mut late) = (pages.grant(0)?, pages.grant(0)?);
//! early.claim(usize::MAX, 0);
//! early.extend(early.share());
//! late.claim(usize::MAX, 0);
//! assert_eq!((early.share(), late.share()), (0, 0));
//!
//! early.shrink(early.share());
//! assert!(late.share() > 900 << 20);
//! # Ok::<(), pagestore::Error>(())
//! ```

mod claims;
mod policies;

use std::sync::Arc;

pub(crate) use claims::{Claims, Ticket};
pub use policies::{EqualShares, FirstCome, MostIoSaved};

/// The names that [`by_name`] knows. The first is the default.
pub const NAMES: &[&str] = &["first-come", "equal", "io-saved"];

/// What one job has and wants, beyond its minimum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Claim {
    /// The bytes that it has been granted.
    pub held: usize,
    /// The share beyond which more is of no use to it.
    pub wanted: usize,
    /// The bytes that it expects not to write and read if it gets that share.
    pub io_saved: u64,
}

/// Divides memory among claims.
pub trait SharingPolicy: Send + Sync {
    /// Fills in the `shares`, which start at zero, of the `claims`, of which the oldest is first and there is at least
    /// one. Together they can have `spare` bytes, which includes what they hold.
    ///
    /// No answer can break the budget, because a job gets only what is free. But a budget that shrinks gets its memory
    /// only if the shares, each counted up to what its claim holds, fit in `spare`. It must not call the manager. A
    /// panic fails the job that asked.
    fn divide(&self, spare: usize, claims: &[Claim], shares: &mut [usize]);
}

/// A built-in policy, if `name` is one of [`NAMES`].
pub fn by_name(name: &str) -> Option<Arc<dyn SharingPolicy>> {
    Some(match name {
        "first-come" => Arc::new(FirstCome),
        "equal" => Arc::new(EqualShares),
        "io-saved" => Arc::new(MostIoSaved),
        _ => return None,
    })
}
