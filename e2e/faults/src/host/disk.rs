//! A small ext4 disk of its own, which can run full and lose power.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use custody_e2e::{Run, python};
use rustix::fs::{FallocateFlags, fallocate};

const BYTES: u64 = 2 << 30;

pub struct Disk {
    image: PathBuf,
    root: PathBuf,
    /// How many power cuts really lost a write that had not been synced.
    pub lossy_cuts: usize,
}

impl Disk {
    /// Makes a disk and mounts it at `root`. Its image is a sparse file beside that.
    pub fn mount(root: PathBuf) -> io::Result<Self> {
        let disk = Self { image: root.with_extension("img"), root, lossy_cuts: 0 };
        File::create(&disk.image)?.set_len(BYTES)?;
        fs::create_dir(&disk.root)?;
        Command::new("mkfs.ext4").args(["-q", "-m", "0"]).arg(&disk.image).ok();
        disk.attach();
        Ok(disk)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Takes all free blocks, in ever smaller pieces.
    pub fn fill(&self) -> io::Result<()> {
        let (filler_file, mut size) =
            (File::options().create(true).append(true).open(self.filler_file())?, 0);
        for piece in (12..31).rev().map(|power| 1 << power) {
            while fallocate(&filler_file, FallocateFlags::empty(), size, piece).is_ok() {
                size += piece;
            }
        }
        Ok(())
    }

    pub fn free(&self) {
        // A power cut may have taken it already.
        fs::remove_file(self.filler_file()).ok();
    }

    /// Drops every write that was not synced. Whatever uses the disk must be dead.
    pub fn cut_power(&mut self) {
        let (canary, words) = (self.root.join("canary"), format!("cut {}", rand::random::<u64>()));
        let was_written =
            File::create(&canary).and_then(|mut file| file.write_all(words.as_bytes())).is_ok();
        python("python/power_cut.py").arg(&self.root).ok();
        custody_e2e::wait_until("the disk is idle", || (self.detach() == 0).then_some(()));
        self.attach();
        self.lossy_cuts += usize::from(
            was_written && !fs::read_to_string(&canary).is_ok_and(|text| text == words),
        );
        fs::remove_file(canary).ok();
    }

    fn attach(&self) {
        Command::new("mount")
            .args(["--no-mtab", "--options", "loop"])
            .args([&self.image, &self.root])
            .ok();
    }

    fn detach(&self) -> i32 {
        Command::new("umount").arg("--no-mtab").arg(&self.root).finish().code
    }

    fn filler_file(&self) -> PathBuf {
        self.root.join("ballast")
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.detach();
    }
}
