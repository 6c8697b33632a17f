//! Warns when pages spill into a folder that is itself in memory.

use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Once};

use pagestore_rows::internal::printable;
use pagestore_rows::pagestore::spill::{PageBytes, Slot, SpillStore};

/// Linux's numbers for tmpfs and ramfs.
const IN_MEMORY: [u32; 2] = [0x0102_1994, 0x8584_58F6];

/// Waits for the first write, because most jobs never spill.
struct Warning {
    store: Arc<dyn SpillStore>,
    given: Once,
}

/// `store` spills to `dir`.
pub fn with_warning(store: Arc<dyn SpillStore>, dir: &Path) -> Arc<dyn SpillStore> {
    match rustix::fs::statfs(dir) {
        Ok(system) if IN_MEMORY.contains(&(system.f_type as u32)) => Arc::new(Warning { store, given: Once::new() }),
        _ => store,
    }
}

impl SpillStore for Warning {
    fn write(&self, pages: &[&PageBytes]) -> io::Result<Slot> {
        self.given.call_once(|| {
            let (dir, remedy) = (self.place(), "choose a folder on a disk with --spill-dir");
            let _ = writeln!(
                io::stderr(),
                "warning: {} is itself in memory, so spilling frees none; {remedy}",
                printable(&dir)
            );
        });
        self.store.write(pages)
    }

    fn read(&self, first: Slot, pages: &mut [&mut PageBytes]) -> io::Result<()> {
        self.store.read(first, pages)
    }

    fn free(&self, slot: Slot) {
        self.store.free(slot);
    }

    fn place(&self) -> String {
        self.store.place()
    }
}
