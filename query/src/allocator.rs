//! The commands' allocator, set up so that what they free goes back to the system.

/// Makes jemalloc the allocator of a binary that depends on `tikv-jemallocator`.
///
/// The budget gives a reader's memory to pages as soon as it is freed. By default, jemalloc would keep that memory for
/// ten seconds, and for each thread by itself. The settings are a symbol in the binary, so every way to build it has them.
#[macro_export]
macro_rules! use_jemalloc {
    () => {
        #[global_allocator]
        static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

        // SAFETY: jemalloc declares this symbol as a weak pointer to a C string, for programs to define.
        #[allow(unsafe_code)]
        #[unsafe(export_name = "_rjem_malloc_conf")]
        static ALLOCATOR_SETTINGS: &u8 = &c"oversize_threshold:1572864,dirty_decay_ms:100".to_bytes_with_nul()[0];
    };
}
