//! Reading files, and writing them so that a power cut loses nothing.
//!
//! Every write goes to a temporary file that is synced and then renamed, so a reader sees the whole
//! of the old content or the whole of the new. Missing parent directories are made. All of it blocks.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

const BYTE_ORDER_MARK: char = '\u{feff}';
/// The most that is read whole: room for a receipt of the largest result that a gateway can take.
pub const MAX_BYTES: u64 = 1 << 30;
/// Narrowed by the umask, as for any new file.
const ANYONE: u32 = 0o666;
const OWNER_ONLY: u32 = 0o600;

/// A file operation that failed.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {cause}", path.display())]
pub struct FileError {
    action: &'static str,
    path: PathBuf,
    cause: io::Error,
}

impl FileError {
    /// For `map_err`: says "cannot `action` `path`" before the cause.
    pub fn at(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self { action, path: path.to_owned(), cause }
    }

    /// The kind of the cause, such as `NotFound` or `AlreadyExists`.
    pub fn kind(&self) -> io::ErrorKind {
        self.cause.kind()
    }
}

/// An environment variable that is needed and holds no text.
#[derive(Debug, thiserror::Error)]
#[error("the environment variable {name} is not set or is empty; set it to {purpose}")]
pub struct EnvError {
    name: String,
    purpose: String,
}

/// The value of the variable `name`, trimmed. `purpose` ends the sentence "set it to ...".
pub fn required_env(name: &str, purpose: &str) -> Result<String, EnvError> {
    let value = std::env::var(name).unwrap_or_default();
    match value.trim() {
        "" => Err(EnvError { name: name.to_owned(), purpose: purpose.to_owned() }),
        text => Ok(text.to_owned()),
    }
}

/// A file's bytes, as they are, unless there is over 1 GiB of them.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<u8>, FileError> {
    let path = path.as_ref();
    File::open(path).and_then(read_whole).map_err(FileError::at("read", path))
}

fn read_whole(file: File) -> io::Result<Vec<u8>> {
    // A pipe states no size.
    let (stated, mut bytes) = (file.metadata()?.len(), Vec::new());
    if stated <= MAX_BYTES {
        bytes.try_reserve_exact(stated as usize)?;
        if file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 <= MAX_BYTES {
            return Ok(bytes);
        }
    }
    Err(io::Error::new(io::ErrorKind::FileTooLarge, "it is larger than the limit of 1 GiB"))
}

/// The bytes of a file that somebody else may have put there. A pipe or a device would be read for ever.
pub fn read_regular(path: &Path, most_bytes: u64) -> Result<Vec<u8>, FileError> {
    let read = || {
        let about = fs::metadata(path)?;
        if !about.is_file() || about.len() > most_bytes {
            let problem = format!("it is not a regular file of at most {} MiB", most_bytes >> 20);
            return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
        }
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(about.len() as usize)?;
        File::open(path)?.take(about.len()).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    read().map_err(FileError::at("read", path))
}

/// A UTF-8 file's text, without a byte order mark.
pub fn read_text(path: impl AsRef<Path>) -> Result<String, FileError> {
    let path = path.as_ref();
    let mut text = String::from_utf8(read(path)?)
        .map_err(|_| {
            io::Error::new(io::ErrorKind::InvalidData, "it is not UTF-8; save it as UTF-8")
        })
        .map_err(FileError::at("read", path))?;
    if text.starts_with(BYTE_ORDER_MARK) {
        text.remove(0);
    }
    Ok(text)
}

/// Like [`read_text`], but a file that does not exist is `None`.
pub fn read_text_if_present(path: impl AsRef<Path>) -> Result<Option<String>, FileError> {
    match read_text(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Durably puts `contents` at `path`, in place of whatever was there.
pub fn replace(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<(), FileError> {
    write(path.as_ref(), contents.as_ref(), ANYONE, NamedTempFile::persist)
}

/// Like [`replace`], for a file that only its owner may read.
pub fn replace_private(
    path: impl AsRef<Path>,
    contents: impl AsRef<[u8]>,
) -> Result<(), FileError> {
    write(path.as_ref(), contents.as_ref(), OWNER_ONLY, NamedTempFile::persist)
}

/// Durably makes a new file. Of several who race, one wins; the others get `AlreadyExists`.
pub fn create(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<(), FileError> {
    write(path.as_ref(), contents.as_ref(), ANYONE, NamedTempFile::persist_noclobber)
}

/// Like [`create`], for a file that only its owner may read.
pub fn create_private(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<(), FileError> {
    write(path.as_ref(), contents.as_ref(), OWNER_ONLY, NamedTempFile::persist_noclobber)
}

/// Durably makes a directory and its missing parents.
pub fn create_dir(path: impl AsRef<Path>) -> Result<(), FileError> {
    let path = path.as_ref();
    if path.is_dir() {
        return Ok(());
    }
    let parent = parent_of(path);
    if parent != path {
        create_dir(parent)?;
    }
    fs::create_dir_all(path).map_err(FileError::at("create the directory", path))?;
    sync_dir(parent)
}

/// Like [`create_dir`], for a directory that only its owner may enter.
pub fn create_private_dir(path: impl AsRef<Path>) -> Result<(), FileError> {
    let path = path.as_ref();
    create_dir(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o700)).map_err(FileError::at("protect", path))
}

/// Makes the names in a directory durable: files made, renamed or removed in it.
pub fn sync_dir(path: impl AsRef<Path>) -> Result<(), FileError> {
    let path = path.as_ref();
    File::open(path).and_then(|dir| dir.sync_all()).map_err(FileError::at("sync", path))
}

/// The directory that holds `path`: `.` for a bare name.
pub fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn write<'a>(
    path: &'a Path,
    contents: &[u8],
    mode: u32,
    rename: fn(NamedTempFile, &'a Path) -> Result<File, tempfile::PersistError>,
) -> Result<(), FileError> {
    let dir = parent_of(path);
    create_dir(dir)?;
    write_temporary(dir, contents, mode)
        .and_then(|file| Ok(rename(file, path)?))
        .map_err(FileError::at("write", path))?;
    sync_dir(dir)
}

fn write_temporary(dir: &Path, contents: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    let mut file =
        tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(dir)?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_loses_its_byte_order_mark_and_errors_name_the_path() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("new/deep/file");
        assert!(read_text(&path).unwrap_err().to_string().contains("new/deep/file"));
        assert_eq!(read_text_if_present(&path).unwrap(), None);
        replace(&path, "\u{feff}text").unwrap();
        assert_eq!(read_text(&path).unwrap(), "text");
        replace(&path, b"\xff\xfet\0").unwrap();
        assert!(read_text(&path).unwrap_err().to_string().contains("save it as UTF-8"));
    }

    #[test]
    fn a_created_file_is_private_never_overwritten_and_leaves_nothing_behind() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("key");
        create_private(&path, "first").unwrap();
        assert_eq!(create(&path, "second").unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        assert_eq!(read_text(&path).unwrap(), "first");
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
    }
}
