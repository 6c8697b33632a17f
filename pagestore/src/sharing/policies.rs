//! The built-in ways to share.

use super::{Claim, SharingPolicy};

/// A job keeps what it has, and a later one gets what is left. If the budget shrinks, the largest give way.
#[derive(Clone, Copy, Debug, Default)]
pub struct FirstCome;

/// All jobs get the same, and what one cannot use goes to the others.
#[derive(Clone, Copy, Debug, Default)]
pub struct EqualShares;

/// Half is shared equally, so that no job is left with one worker. The rest goes to the jobs that save the most I/O
/// for each byte, as in *Saving Private Hash Join* (Kuiper et al., 2025).
#[derive(Clone, Copy, Debug, Default)]
pub struct MostIoSaved;

impl SharingPolicy for FirstCome {
    fn divide(&self, spare: usize, claims: &[Claim], shares: &mut [usize]) {
        let left = fill_evenly(spare, shares, |at| claims[at].held);
        shares.iter_mut().for_each(|share| *share += left);
    }
}

impl SharingPolicy for EqualShares {
    fn divide(&self, spare: usize, claims: &[Claim], shares: &mut [usize]) {
        fill_evenly(spare, shares, |at| claims[at].wanted);
    }
}

impl SharingPolicy for MostIoSaved {
    fn divide(&self, spare: usize, claims: &[Claim], shares: &mut [usize]) {
        let mut left = spare - spare / 2 + fill_evenly(spare / 2, shares, |at| claims[at].wanted);
        // A hybrid hash join saves I/O in proportion to the part of its table that stays, so greed is best.
        let saved_per_byte = |at: usize| claims[at].io_saved as f64 / claims[at].wanted.max(1) as f64;
        let mut savers: Vec<usize> = (0..claims.len()).filter(|&at| claims[at].io_saved > 0).collect();
        savers.sort_by(|&a, &b| saved_per_byte(b).total_cmp(&saved_per_byte(a)));
        for at in savers {
            let more = left.min(claims[at].wanted - shares[at]);
            shares[at] += more;
            left -= more;
        }
        fill_evenly(left, shares, |at| claims[at].wanted);
    }
}

/// Adds the same to each of `shares` until it reaches its `most`, and returns what is left of `bytes`.
fn fill_evenly(mut bytes: usize, shares: &mut [usize], most: impl Fn(usize) -> usize) -> usize {
    let mut order: Vec<usize> = (0..shares.len()).collect();
    order.sort_by_key(|&at| most(at) - shares[at]);
    for (served, at) in order.into_iter().enumerate() {
        let more = (bytes / (shares.len() - served)).min(most(at) - shares[at]);
        shares[at] += more;
        bytes -= more;
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_policy_divides_as_it_says() {
        let claims =
            [(70, 200, 0), (10, 10, 0), (0, 60, 600)].map(|(held, wanted, io_saved)| Claim { held, wanted, io_saved });
        let divide = |policy: &dyn SharingPolicy, spare| {
            let mut shares = [0; 3];
            policy.divide(spare, &claims, &mut shares);
            shares
        };
        assert_eq!(divide(&FirstCome, 100), [90, 30, 20]);
        assert_eq!(divide(&FirstCome, 40), [30, 10, 0]);
        assert_eq!(divide(&EqualShares, 100), [45, 10, 45]);
        assert_eq!(divide(&MostIoSaved, 100), [30, 10, 60]);
    }
}
