//! Each parser on seeded mutations of its samples.

use fastrand::Rng;

const TRIES: u64 = 1500;

/// Bytes that mean something to a parser.
const SIGNS: &[u8] = b"\"\\,;\t|\r\n {}[]():=.-+09e\0\x7F\x80\xC3\xFF";

fn mutate(bytes: &mut Vec<u8>, random: &mut Rng) {
    let start = random.usize(..=bytes.len());
    let piece = start..bytes.len().min(start + random.usize(1..8));
    match random.u8(..5) {
        0 => bytes.insert(start, SIGNS[random.usize(..SIGNS.len())]),
        1 => drop(bytes.drain(piece)),
        2 => drop(bytes.splice(start..start, bytes[piece].to_vec())),
        3 => bytes[piece].iter_mut().take(1).for_each(|byte| *byte = random.u8(..)),
        _ => bytes[piece].iter_mut().take(1).for_each(|byte| *byte ^= 1 << random.u8(..8)),
    }
}

fn survives(target: &str, accepts: fn(&[u8]) -> bool) {
    let (samples, mut accepted) = (pagestore_fuzz::samples(target), 0);
    for (number, sample) in samples.iter().enumerate() {
        assert!(accepts(sample), "sample {number}");
    }
    for seed in 0..TRIES {
        let mut random = Rng::with_seed(seed);
        let mut bytes = samples[random.usize(..samples.len())].clone();
        (0..random.usize(1..4)).for_each(|_| mutate(&mut bytes, &mut random));
        let outcome = std::panic::catch_unwind(|| accepts(&bytes));
        accepted += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed}: {}", bytes.escape_ascii())));
    }
    assert!(0 < accepted && accepted < TRIES, "{accepted} were accepted");
}

#[test]
fn csv() {
    survives("csv", pagestore_fuzz::csv);
}

#[test]
fn json() {
    survives("json", pagestore_fuzz::json);
}

#[test]
fn ipc() {
    survives("ipc", pagestore_fuzz::ipc);
}

#[test]
fn trace() {
    survives("trace", pagestore_fuzz::trace);
}

#[test]
fn keys() {
    survives("keys", pagestore_fuzz::keys);
}
