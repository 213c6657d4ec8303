//! A real limit on a program's memory, as a pod has. It needs root.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A cgroup, which is removed when this is dropped. What runs in it must have ended by then.
pub struct MemoryCap(PathBuf);

impl MemoryCap {
    /// Makes a cgroup of `bytes`, without swap.
    pub fn new(bytes: usize) -> Self {
        let cgroups = fs::read_to_string("/proc/self/cgroup").expect("the kernel has cgroups");
        let version_1 = cgroups.lines().find_map(|line| Some(line.split_once(":memory:/")?.1));
        let name = format!("custody-{}", uuid::Uuid::new_v4());
        // Under version 2, a cgroup that has processes can give its children no limits.
        let (dir, [limit, swap]) = match version_1 {
            Some(own) => (
                Path::new("/sys/fs/cgroup/memory").join(own).join(name),
                ["memory.limit_in_bytes", "memory.swappiness"],
            ),
            None => (Path::new("/sys/fs/cgroup").join(name), ["memory.max", "memory.swap.max"]),
        };
        let made =
            fs::create_dir(&dir).and_then(|()| fs::write(dir.join(limit), bytes.to_string()));
        made.unwrap_or_else(|error| {
            panic!("cannot make {}, which needs root: {error}", dir.display())
        });
        // A kernel without swap may have no such file.
        fs::write(dir.join(swap), "0").ok();
        Self(dir)
    }

    /// `command`, run in this cgroup.
    pub fn around(&self, command: &Command) -> Command {
        let join = format!("echo $$ >{}/cgroup.procs", self.0.display());
        crate::run::after_shell(&join, command)
    }
}

impl Drop for MemoryCap {
    fn drop(&mut self) {
        fs::remove_dir(&self.0).ok();
    }
}
