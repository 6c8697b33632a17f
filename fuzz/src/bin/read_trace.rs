//! The fuzz target for [`pagestore_fuzz::trace`].
#![no_main]

libfuzzer_sys::fuzz_target!(init: pagestore_fuzz::start("trace"), |bytes: &[u8]| {
    let _ = pagestore_fuzz::trace(bytes);
});
