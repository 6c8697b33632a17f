//! The fuzz target for [`pagestore_fuzz::json`].
#![no_main]

libfuzzer_sys::fuzz_target!(init: pagestore_fuzz::start("json"), |bytes: &[u8]| {
    let _ = pagestore_fuzz::json(bytes);
});
