//! The fuzz target for [`pagestore_fuzz::csv`].
#![no_main]

libfuzzer_sys::fuzz_target!(init: pagestore_fuzz::start("csv"), |bytes: &[u8]| {
    let _ = pagestore_fuzz::csv(bytes);
});
