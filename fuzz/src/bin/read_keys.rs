//! The fuzz target for [`pagestore_fuzz::keys`].
#![no_main]

libfuzzer_sys::fuzz_target!(init: pagestore_fuzz::start("keys"), |bytes: &[u8]| {
    let _ = pagestore_fuzz::keys(bytes);
});
