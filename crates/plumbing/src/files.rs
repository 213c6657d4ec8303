//! Reads files, and writes them so that a power cut loses nothing.
//!
//! Every write goes to a temporary file that is synced and then renamed, so a reader sees the whole
//! of the old content or the whole of the new. Missing parent directories are made. All of it blocks.
//!
//! What is made here is for its owner alone, whatever the umask, since most of it is evidence or a
//! secret. [`public`] has the exceptions. A directory that exists keeps its mode: it may be a
//! volume's root, which belongs to somebody else.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

const BYTE_ORDER_MARK: char = '\u{feff}';
/// The largest file that is read whole. It fits a receipt of the largest result that a gateway takes.
pub const MAX_BYTES: u64 = 1 << 30;
/// How the name of a file begins while it is being written.
pub(crate) const TEMPORARY_PREFIX: &str = ".tmp";
const PRIVATE: Modes = Modes { file: 0o600, dir: 0o700 };
const PUBLIC: Modes = Modes { file: 0o666, dir: 0o777 };

/// The modes of new files and directories, which the umask narrows.
#[derive(Clone, Copy)]
struct Modes {
    file: u32,
    dir: u32,
}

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
    // A pipe reports no size, so the limit is also checked while reading.
    let (length, mut bytes) = (file.metadata()?.len(), Vec::new());
    if length <= MAX_BYTES {
        bytes.try_reserve_exact(length as usize)?;
        if file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 <= MAX_BYTES {
            return Ok(bytes);
        }
    }
    Err(io::Error::new(io::ErrorKind::FileTooLarge, "it is larger than the limit of 1 GiB"))
}

/// Reads a file that somebody else may have put there. It refuses a pipe or a device, which may
/// never end.
pub fn read_regular(path: &Path, max_bytes: u64) -> Result<Vec<u8>, FileError> {
    let read = || {
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() || metadata.len() > max_bytes {
            let problem = format!("it is not a regular file of at most {} MiB", max_bytes >> 20);
            return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
        }
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(metadata.len() as usize)?;
        File::open(path)?.take(metadata.len()).read_to_end(&mut bytes)?;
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
    write(path.as_ref(), contents.as_ref(), PRIVATE, NamedTempFile::persist)
}

/// Like [`replace`], but syncs nothing. After a power cut the file may be missing or incomplete.
pub fn replace_unsynced(path: &Path, contents: impl AsRef<[u8]>) -> Result<(), FileError> {
    create_dir(parent_of(path))?;
    write_temporary(parent_of(path), contents.as_ref(), PRIVATE.file)
        .and_then(|file| Ok(file.persist(path).map(drop)?))
        .map_err(FileError::at("write", path))
}

/// Durably makes a new file. Of several who race, one wins; the others get `AlreadyExists`.
pub fn create(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<(), FileError> {
    write(path.as_ref(), contents.as_ref(), PRIVATE, NamedTempFile::persist_noclobber)
}

/// Durably makes a directory and its missing parents.
pub fn create_dir(path: impl AsRef<Path>) -> Result<(), FileError> {
    make_dir(path.as_ref(), PRIVATE)
}

/// Durably makes an empty file for SQLite, unless there is one. SQLite would let anybody read a
/// database that it made itself, and it gives its side files the database's mode.
pub fn create_database(path: &Path) -> Result<(), FileError> {
    // Closing any handle on the file would release the locks of this process's other connections.
    if path.exists() {
        return Ok(());
    }
    create_dir(parent_of(path))?;
    match options().write(true).create_new(true).open(path).map(drop) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            Err(FileError::at("create", path)(error))
        }
        _ => sync_dir(parent_of(path)),
    }
}

/// Replaces `File::options` for a file that is appended to, locked or written in place.
pub fn options() -> OpenOptions {
    let mut options = File::options();
    options.mode(PRIVATE.file);
    options
}

/// Replaces `File::create`. A file that is there is removed, so that its mode is not inherited.
pub fn open_new(path: &Path) -> Result<File, FileError> {
    let open = || options().write(true).create_new(true).open(path);
    let opened = match open() {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            fs::remove_file(path).and_then(|()| open())
        }
        other => other,
    };
    opened.map_err(FileError::at("write", path))
}

/// Replaces `fs::write` for files that are too many to sync and can be written again.
pub fn write_unsynced(path: &Path, contents: impl AsRef<[u8]>) -> Result<(), FileError> {
    open_new(path)?.write_all(contents.as_ref()).map_err(FileError::at("write", path))
}

/// Files that other users may read as far as the umask allows: public keys, what a log or a witness
/// publishes, and the settings that people edit themselves.
pub mod public {
    use std::fs;
    use std::path::Path;

    use tempfile::NamedTempFile;

    use super::{FileError, PRIVATE, PUBLIC, make_dir, write};

    /// Like [`super::replace`], but a file that is there keeps the mode that its owner gave it.
    pub fn replace(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<(), FileError> {
        let (path, contents) = (path.as_ref(), contents.as_ref());
        let Ok(old) = fs::metadata(path) else {
            return write(path, contents, PUBLIC, NamedTempFile::persist);
        };
        // The new file is never readable by more people than the old one, even briefly.
        write(path, contents, PRIVATE, |file, path| {
            file.as_file().set_permissions(old.permissions())?;
            file.persist(path).map_err(std::io::Error::from)
        })
    }

    /// Like [`super::create`].
    pub fn create(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<(), FileError> {
        write(path.as_ref(), contents.as_ref(), PUBLIC, NamedTempFile::persist_noclobber)
    }

    /// Like [`super::create_dir`].
    pub fn create_dir(path: impl AsRef<Path>) -> Result<(), FileError> {
        make_dir(path.as_ref(), PUBLIC)
    }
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

fn make_dir(path: &Path, modes: Modes) -> Result<(), FileError> {
    if path.is_dir() {
        return Ok(());
    }
    let parent = parent_of(path);
    if parent != path {
        make_dir(parent, modes)?;
    }
    // Being recursive, it accepts a directory that another process has made meanwhile.
    let made = DirBuilder::new().recursive(true).mode(modes.dir).create(path);
    made.map_err(FileError::at("create the directory", path))?;
    sync_dir(parent)
}

fn write<'a, E: Into<io::Error>>(
    path: &'a Path,
    contents: &[u8],
    modes: Modes,
    rename: impl FnOnce(NamedTempFile, &'a Path) -> Result<File, E>,
) -> Result<(), FileError> {
    let dir = parent_of(path);
    make_dir(dir, modes)?;
    write_temporary(dir, contents, modes.file)
        .and_then(|file| file.as_file().sync_all().map(|()| file))
        .and_then(|file| rename(file, path).map_err(Into::into))
        .map_err(FileError::at("write", path))?;
    sync_dir(dir)
}

fn write_temporary(dir: &Path, contents: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(dir)?;
    file.write_all(contents)?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().permissions().mode() & 0o777
    }

    #[test]
    fn only_a_public_file_keeps_the_mode_of_the_one_that_it_replaces() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("new/file");
        replace(&path, "first").unwrap();
        assert_eq!((mode(parent_of(&path)), mode(&path)), (0o700, 0o600));
        let mode_after = |write: fn(&Path) -> Result<(), FileError>| {
            fs::set_permissions(&path, Permissions::from_mode(0o664)).unwrap();
            write(&path).unwrap();
            mode(&path)
        };
        assert_eq!(mode_after(|path| public::replace(path, "text")), 0o664);
        assert_eq!(mode_after(|path| replace(path, "text")), 0o600);
        assert_eq!(mode_after(|path| write_unsynced(path, "text")), 0o600);
    }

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
        create(&path, "first").unwrap();
        assert_eq!(create(&path, "second").unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        assert_eq!(read_text(&path).unwrap(), "first");
        assert_eq!(mode(&path), 0o600);
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
    }
}
