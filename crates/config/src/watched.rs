use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use custody_plumbing::files;

/// File times are coarse, so a file this young may change again without its stamp changing.
const SETTLING: Duration = Duration::from_secs(2);

/// A file's text, which costs one `stat` to keep current.
pub struct Watched {
    path: PathBuf,
    /// `None` while the file has to be read each time.
    settled: Option<Stamp>,
    content: Content,
}

/// The text; `None` if the file does not exist; or why it cannot be read.
pub type Content = Result<Option<String>, String>;

/// Device, inode, size, and the time of the last change. The last follows `mtime`, and cannot be set.
type Stamp = Option<(u64, u64, u64, SystemTime)>;

impl Watched {
    pub fn new(path: PathBuf) -> Self {
        Self { path, settled: None, content: Ok(None) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn content(&self) -> &Content {
        &self.content
    }

    /// Reads the file again if it may have changed. True if it has.
    pub fn refresh(&mut self) -> bool {
        let stamp = self.stamp();
        if self.settled == Some(stamp) {
            return false;
        }
        let content = files::read_text_if_present(&self.path).map_err(|error| error.to_string());
        let is_old =
            stamp.is_none_or(|(.., changed)| changed.elapsed().is_ok_and(|age| age > SETTLING));
        self.settled = (is_old && content.is_ok()).then_some(stamp);
        content != std::mem::replace(&mut self.content, content.clone())
    }

    fn stamp(&self) -> Stamp {
        let file = std::fs::metadata(&self.path).ok()?;
        let changed =
            Duration::new(file.ctime().unsigned_abs(), file.ctime_nsec().unsigned_abs() as u32);
        Some((file.dev(), file.ino(), file.size(), SystemTime::UNIX_EPOCH + changed))
    }
}
