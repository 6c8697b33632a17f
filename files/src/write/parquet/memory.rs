//! How large the pages and row groups of a Parquet file are. These are pure functions of sizes.

use pagestore_rows::memory::{Demand, Ratio};

/// Of the spare budget, for the encoders' open pages. The rest is for the operator that makes their rows.
const ENCODING: Ratio = Ratio::percent(30);

/// A batch, and its levels.
const BATCH_BYTES: usize = 1 << 20;

/// What an encoder holds before it has any values.
const ENCODER_BYTES: usize = 32 << 10;

/// An encoder holds its page, its dictionary, a table of that, and the codes of its rows.
const PAGES_PER_ENCODER: usize = 6;
const MIN_PAGE_BYTES: usize = 16 << 10;
const MAX_PAGE_BYTES: usize = 256 << 10;

/// Of the budget, for a part or a row group. A larger one would spill while it waits for its turn.
const GROUP: Ratio = Ratio::new(1, 16);
const MIN_GROUP_BYTES: usize = 4 << 20;
const MAX_GROUP_BYTES: usize = 32 << 20;
pub(super) const MAX_GROUP_ROWS: usize = 1 << 20;

/// What the footer keeps of a column in a row group.
pub(super) const FOOTER_BYTES_PER_CHUNK: usize = 640;

/// Of the budget, what the footer may come to before row groups grow. So may the number of those, of the 32,768 that
/// readers take.
const SHORT_FOOTER: Ratio = Ratio::new(1, 32);
const MIN_SHORT_FOOTER_BYTES: usize = 512 << 10;
const MAX_SHORT_FOOTER_GROUPS: usize = 8192;

/// Of the row groups in a short footer, how many more there are each time that the file grows by a factor of e.
const GROUPS_PER_GROWTH: Ratio = Ratio::new(1, 8);

/// The encoders of one row group.
#[derive(Clone, Copy)]
pub(super) struct Encoders {
    pub(super) leaves: usize,
    /// What the compressor of each holds.
    pub(super) codec_bytes: usize,
}

impl Encoders {
    pub(super) fn min_bytes(self) -> usize {
        self.bytes_with(MIN_PAGE_BYTES)
    }

    /// The workers also fill one row group together, so each wants a half more.
    pub(super) fn demand(self) -> Demand {
        Demand::up_to(self.bytes_with(MAX_PAGE_BYTES) * 3 / 2, ENCODING)
    }

    /// What they may hold, for one of so many `workers` with `bytes_each`.
    pub(super) fn room(self, workers: usize, bytes_each: usize) -> usize {
        (if workers == 1 { bytes_each } else { bytes_each / (workers + 1) * workers }).max(self.min_bytes())
    }

    pub(super) fn page_bytes(self, room: usize) -> usize {
        let each = (room - self.bytes_with(0)) / self.leaves.max(1);
        (each / PAGES_PER_ENCODER).min(MAX_PAGE_BYTES)
    }

    fn bytes_with(self, page_bytes: usize) -> usize {
        BATCH_BYTES + self.leaves * (ENCODER_BYTES + self.codec_bytes + PAGES_PER_ENCODER * page_bytes)
    }

    /// The size of the next row group, if the footer is no longer short after so many `groups` and `written` bytes.
    pub(super) fn grown_group_bytes(self, budget: usize, groups: usize, written: usize) -> Option<usize> {
        let footer_bytes = SHORT_FOOTER.of(budget).max(MIN_SHORT_FOOTER_BYTES);
        let short = (footer_bytes / (self.leaves.max(1) * FOOTER_BYTES_PER_CHUNK)).min(MAX_SHORT_FOOTER_GROUPS);
        (groups > short).then(|| (written / GROUPS_PER_GROWTH.of(short).max(1)).max(group_bytes(budget)))
    }
}

pub(super) fn part_bytes(budget: usize) -> usize {
    GROUP.of(budget).min(MAX_GROUP_BYTES)
}

/// Of a row group that is not one part.
pub(super) fn group_bytes(budget: usize) -> usize {
    (2 * GROUP.of(budget)).clamp(MIN_GROUP_BYTES, MAX_GROUP_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_petabyte_has_a_footer_that_fits_and_that_readers_take() {
        for (budget, leaves) in [(16 << 20, 1), (32 << 20, 16), (256 << 20, 1000), (1 << 40, 1)] {
            let (encoders, mut groups, mut written) = (Encoders { leaves, codec_bytes: 0 }, 0, 0);
            while written < 1 << 50 {
                written += encoders.grown_group_bytes(budget, groups, written).unwrap_or(part_bytes(budget));
                groups += 1;
            }
            assert!(groups < 1 << 15 && groups * leaves * FOOTER_BYTES_PER_CHUNK < budget / 4, "{groups} on {budget}");
        }
    }
}
