use std::sync::Arc;

use pagestore_rows::arrow::array::{ArrayRef, Int64Array, StringArray};
use pagestore_rows::arrow::datatypes::Field;
use pagestore_rows::convert::Stage;
use pagestore_rows::hash::{HashIndex, Hasher, partition_of};
use pagestore_rows::row::Layout;

const KEYS: usize = 1 << 19;

fn hashes(keys: ArrayRef) -> Vec<u64> {
    let layout = Layout::new(vec![Arc::new(Field::new("key", keys.data_type().clone(), false))], 1).unwrap();
    let (mut all, mut chunk) = (Vec::new(), Vec::new());
    let hash = |rows: pagestore_rows::row::Rows<'_>, _| {
        Hasher::default().hash(rows, &mut chunk);
        assert_eq!(chunk[0], Hasher::default().hash_row(rows.get(0)));
        all.extend(&chunk);
        Ok(())
    };
    Stage::new(&layout).for_each_chunk(&[keys], KEYS, hash).unwrap();
    all
}

/// One partition is indexed by the same hashes that chose it, as a join does.
#[test]
fn no_partition_count_resonates_with_the_index() {
    let integers =
        |step: i64| Arc::new(Int64Array::from_iter_values((0..KEYS as i64).map(|key| key * step))) as ArrayRef;
    let strings = |width: usize| {
        Arc::new(StringArray::from_iter_values((0..KEYS).map(|key| format!("{key:>width$}")))) as ArrayRef
    };
    for hashes in [integers(1), integers(1 << 12), integers(1 << 40), strings(8), strings(14), strings(40)].map(hashes)
    {
        for count in [2, 16, 100, 128, 255, 256, 257, 320, 512, 1024] {
            let chosen: Vec<u64> = hashes.iter().copied().filter(|&hash| partition_of(hash, count) == 1).collect();
            assert!(
                (0.75..1.25).contains(&(chosen.len() as f64 * count as f64 / KEYS as f64)),
                "{count} partitions are uneven"
            );

            let mut bins = vec![[0; 8]; HashIndex::bins_for(chosen.len())];
            let (mut index, mut false_tags) = (HashIndex::new(&mut bins[..], chosen.len()), 0);
            for (&hash, id) in chosen.iter().zip(0..) {
                let vacancy = index.find(hash, |_| {
                    false_tags += 1;
                    false
                });
                index.insert(vacancy.unwrap_err(), id);
            }
            let mean = chosen.iter().map(|&hash| index.probe_length(hash)).sum::<usize>() as f64 / chosen.len() as f64;
            assert!(
                mean < 1.35 && false_tags <= chosen.len() / 200,
                "{count} partitions: {mean} bins, {false_tags} false tags"
            );
        }
    }
}
