//! The default budget.

use std::fs;
use std::path::Path;

use bytesize::ByteSize;
use rustix::process::{Resource, getrlimit};

/// The share of the memory that is the default budget.
const PERCENT_OF_MEMORY: u64 = 70;

/// The same under a limit on address space. The arena takes a whole budget of that, and the heap may take another.
const PERCENT_OF_ADDRESS_SPACE: u64 = 40;

/// `--memory`, or else a share of the tightest limit that applies to the process.
pub fn budget_or_default(memory: Option<ByteSize>) -> usize {
    memory.map_or_else(default_budget, |size| size.0) as usize
}

fn default_budget() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let memory =
        system.available_memory().min(cgroup_limit(Path::new("/sys/fs/cgroup"), &memberships).unwrap_or(u64::MAX));
    let address_space =
        [Resource::As, Resource::Data].into_iter().filter_map(|resource| getrlimit(resource).current).min();
    let unused_space = address_space.map_or(u64::MAX, |limit| limit.saturating_sub(mapped_bytes().unwrap_or(0)));
    (memory / 100 * PERCENT_OF_MEMORY).min(unused_space / 100 * PERCENT_OF_ADDRESS_SPACE)
}

/// The lowest limit of the process's cgroup and of those above it. `memberships` has lines such as `0::/a/b`.
fn cgroup_limit(root: &Path, memberships: &str) -> Option<u64> {
    let mut limits = Vec::new();
    for line in memberships.lines() {
        let (mount, files, group): (_, &[&str], _) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => (root.to_owned(), &["memory.max", "memory.high"], group),
            [_, controllers, group] if controllers.split(',').any(|name| name == "memory") => {
                (root.join("memory"), &["memory.limit_in_bytes"], group)
            }
            _ => continue,
        };
        for folder in Path::new(group.trim_start_matches('/')).ancestors() {
            let limit_in =
                |file: &&str| fs::read_to_string(mount.join(folder).join(file)).ok()?.trim().parse::<u64>().ok();
            limits.extend(files.iter().filter_map(limit_in));
        }
    }
    limits.into_iter().min()
}

fn mapped_bytes() -> Option<u64> {
    let pages: u64 = fs::read_to_string("/proc/self/statm").ok()?.split(' ').next()?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_cgroup_on_the_way_to_the_root_counts() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("user/job/step/memory.max", "max"),
            ("user/job/memory.max", "3000"),
            ("user/memory.max", "9000"),
            ("throttled/memory.high", "2000"),
            ("memory/slurm/job/memory.limit_in_bytes", "9223372036854771712"),
            ("memory/slurm/memory.limit_in_bytes", "5000"),
        ] {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), format!("{limit}\n")).unwrap();
        }
        let limit = |memberships| cgroup_limit(root.path(), memberships);
        assert_eq!(limit("0::/user/job/step\n"), Some(3000));
        assert_eq!(limit("0::/throttled\n"), Some(2000));
        assert_eq!(limit("5:cpu:/user/job\n4:memory:/slurm/job\n"), Some(5000));
        assert_eq!(limit("0::/\n"), None);
    }
}
