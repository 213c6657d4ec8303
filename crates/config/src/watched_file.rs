//! Keeps a file's text current, at the cost of one `stat` for each check.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use custody_plumbing::files;

/// File times are coarse, so a file this young may change again without its stamp changing.
const TIMESTAMP_RESOLUTION: Duration = Duration::from_secs(2);

/// A file and its text as it was last read.
pub struct WatchedFile {
    path: PathBuf,
    /// This is `None` while the file is too new or unreadable, and has to be read each time.
    last_stamp: Option<Stamp>,
    content: Content,
}

/// The text, or `None` if the file does not exist, or the reason why it cannot be read.
pub type Content = Result<Option<String>, String>;

/// A file's device, inode, size and `ctime`. Unlike `mtime`, the `ctime` cannot be set by a program.
type Stamp = Option<(u64, u64, u64, SystemTime)>;

impl WatchedFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, last_stamp: None, content: Ok(None) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn content(&self) -> &Content {
        &self.content
    }

    /// Reads the file again if it may have changed. Returns whether its text changed.
    pub fn refresh(&mut self) -> bool {
        let stamp = self.stamp();
        if self.last_stamp == Some(stamp) {
            return false;
        }
        let content = files::read_text_if_present(&self.path).map_err(|error| error.to_string());
        let is_old = stamp.is_none_or(|(.., changed)| {
            changed.elapsed().is_ok_and(|age| age > TIMESTAMP_RESOLUTION)
        });
        self.last_stamp = (is_old && content.is_ok()).then_some(stamp);
        content != std::mem::replace(&mut self.content, content.clone())
    }

    fn stamp(&self) -> Stamp {
        let file = std::fs::metadata(&self.path).ok()?;
        let changed =
            Duration::new(file.ctime().unsigned_abs(), file.ctime_nsec().unsigned_abs() as u32);
        Some((file.dev(), file.ino(), file.size(), SystemTime::UNIX_EPOCH + changed))
    }
}
