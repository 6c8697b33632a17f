//! What happens if the partition is chosen by hash bits that its table also uses?

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use fnv::FnvBuildHasher;
use pagestore_lab::internal::{Figure, Panel, Scale};
use pagestore_rows::Result;
use pagestore_rows::arrow::datatypes::{DataType, Field};
use pagestore_rows::hash::{HashIndex, Hasher, partition_of};
use pagestore_rows::row::{Layout, Rows};

use crate::Settings;
use crate::digest::{Digest, ensure, hash};
use crate::generator::Shape;
use crate::report::Report;
use crate::timing::timed;

type SipHash = BuildHasherDefault<DefaultHasher>;

/// Counts the distinct keys, in so many partitions.
type Method = fn(&[u64], usize) -> usize;

const METHODS: [(&str, Method); 4] = [
    ("SipHash, salted", |keys, count| in_hash_sets::<SipHash>(keys, count, 0x5A17_5A17_5A17_5A17)),
    ("SipHash", |keys, count| in_hash_sets::<SipHash>(keys, count, 0)),
    ("FNV", |keys, count| in_hash_sets::<FnvBuildHasher>(keys, count, 0)),
    ("pagestore", in_our_index),
];

pub(super) fn run(settings: &Settings) -> Result<()> {
    let table = settings.shape(Shape::of(2_000_000)).generate();
    let (keys, distinct) =
        (Vec::from_iter(table.rows().map(|(key, _)| hash(key))), Digest::of_groups(table.rows()).rows());
    let points = Vec::from_iter((230..=320).flat_map(|count| METHODS.map(|method| (count, method))));
    // A slow spell of the machine would look like resonance. So each point's runs are far apart, and the fastest counts.
    let mut fastest = vec![f64::INFINITY; points.len()];
    for _ in 0..2 * settings.repeats() {
        for (&(count, (name, method)), fastest) in points.iter().zip(&mut fastest) {
            let (found, seconds) = timed(|| method(&keys, count));
            ensure(found == distinct, name)?;
            *fastest = fastest.min(seconds * 1e9 / keys.len() as f64);
        }
    }

    let mut report = Report::new(settings, "resonance", "partitions,hash,ns_per_key")?;
    let mut panel = Panel::new("", "partitions", "ns for each key").scales(Scale::Close, Scale::Linear);
    for ((count, (name, _)), nanoseconds) in points.into_iter().zip(fastest) {
        report.add(&[&count, &name], &[nanoseconds])?;
        panel.point(name, count as f64, nanoseconds);
    }
    report.finish(Figure::new(format!("Partitioning and counting {distinct} distinct keys"), [panel]))
}

/// The remainder of a division by 256 is the low 8 bits, and a `HashSet` starts its search at the low bits too.
fn in_hash_sets<H: BuildHasher + Default>(keys: &[u64], count: usize, salt: u64) -> usize {
    let partitions =
        partitioned(keys.iter().map(|&key| (key, H::default().hash_one(key ^ salt) as usize % count)), count);
    partitions.into_iter().map(|keys| HashSet::<u64, H>::from_iter(keys).len()).sum()
}

fn in_our_index(keys: &[u64], count: usize) -> usize {
    let layout =
        Layout::new(vec![Arc::new(Field::new("k", DataType::UInt64, false))], 1).expect("one integer is a row");
    let hashed = |key: u64| Hasher::default().hash_row(Rows::from_plain_words(&layout, &[key]).get(0));
    let distinct = |keys: Vec<u64>| {
        let mut index = HashIndex::new(vec![[0; 8]; HashIndex::bins_for(keys.len())], keys.len());
        let mut is_new = |(&key, id)| {
            let vacancy = index.find(hashed(key), |other| keys[other as usize] == key).err();
            vacancy.map(|vacancy| index.insert(vacancy, id)).is_some()
        };
        keys.iter().zip(0..).filter(|&entry| is_new(entry)).count()
    };
    partitioned(keys.iter().map(|&key| (key, partition_of(hashed(key), count))), count).into_iter().map(distinct).sum()
}

fn partitioned(keys: impl ExactSizeIterator<Item = (u64, usize)>, count: usize) -> Vec<Vec<u64>> {
    let mut partitions = Vec::from_iter((0..count).map(|_| Vec::with_capacity(keys.len() / count * 5 / 4)));
    keys.for_each(|(key, partition)| partitions[partition].push(key));
    partitions
}
