//! The fuzz target for [`pagestore_fuzz::ipc`].
#![no_main]

libfuzzer_sys::fuzz_target!(init: pagestore_fuzz::start("ipc"), |bytes: &[u8]| {
    let _ = pagestore_fuzz::ipc(bytes);
});
