//! Reads the memory limit and the open-file limit of this process, and raises the latter.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The memory that a process plans with when no cgroup limits it. Gateway pods get the same.
pub const DEFAULT_MEMORY: usize = 512 << 20;

/// Version 1 of cgroups reports the absence of a limit as a number near 2^63.
const UNLIMITED: usize = 1 << 60;

/// The lowest memory limit, in bytes, of this process's cgroup and of those above it.
pub fn memory_limit() -> Option<usize> {
    static LIMIT: LazyLock<Option<usize>> = LazyLock::new(|| {
        let cgroups = fs::read_to_string("/proc/self/cgroup").ok()?;
        lowest_limit(&cgroups, Path::new("/sys/fs/cgroup"))
    });
    *LIMIT
}

/// A container sees its own cgroup at the root, so the directories that are missing are passed over.
fn lowest_limit(cgroups: &str, root: &Path) -> Option<usize> {
    let limit_of = |line: &str| {
        let (controllers, cgroup) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            "memory" => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |dir| fs::read_to_string(mount.join(dir).join(file)).ok()?.trim().parse().ok();
        Path::new(cgroup.trim_start_matches('/')).ancestors().filter_map(read).min()
    };
    cgroups.lines().filter_map(limit_of).filter(|limit| *limit < UNLIMITED).min()
}

/// How many files and sockets this process may have open.
pub fn file_limit() -> usize {
    let limit = getrlimit(Resource::Nofile).current;
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

/// Keeps other processes of the same user, such as a child, from reading this one's environment and
/// memory through `/proc`. That also turns off its core dumps.
pub fn hide_from_children() {
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable).ok();
}

/// Raises the soft limit on open files toward the hard one. The usual 1,024 is for programs that
/// use `select`, and a call takes two sockets.
pub fn raise_file_limit() {
    /// Children inherit the limit, and some close every possible descriptor when they start.
    const MAX_FILES: u64 = 1 << 16;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(MAX_FILES).min(MAX_FILES);
    if current.is_some_and(|current| current < wanted)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum })
    {
        tracing::warn!("cannot raise the limit on open files to {wanted}: {error}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(cgroups: &str, files: &[(&str, &str)]) -> Option<usize> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        lowest_limit(cgroups, root.path())
    }

    #[test]
    fn the_lowest_limit_on_the_way_to_the_root_counts() {
        let files = [("a/b/memory.max", "max"), ("a/memory.max", "1000"), ("memory.max", "2000")];
        assert_eq!(limit("0::/a/b\n", &files), Some(1000));
        assert_eq!(limit("0::/\n", &files), Some(2000));
        assert_eq!(limit("0::/a/b\n", &files[..1]), None);
    }

    #[test]
    fn a_container_under_version_1_finds_its_limit_at_the_root() {
        let cgroups = "5:cpu:/kubepods/pod\n4:memory:/kubepods/pod\n0::/\n";
        let file = "memory/memory.limit_in_bytes";
        assert_eq!(limit(cgroups, &[(file, "536870912")]), Some(512 << 20));
        assert_eq!(limit(cgroups, &[(file, "9223372036854771712")]), None);
    }
}
