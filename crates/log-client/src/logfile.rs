//! The format of a log file: one leaf a line, as its text in a JSON string, or as `{"hash": ...}`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::iter;
use std::path::{Path, PathBuf};

use custody_evidence::Digest;
use custody_plumbing::files::FileError;
use serde::Deserialize;

use crate::Leaf;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A log file that cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum LogFileError {
    /// The file cannot be opened or read.
    #[error(transparent)]
    File(#[from] FileError),
    /// One of its lines is not a leaf.
    #[error("{}: leaf {index} is damaged ({cause}); restore the file from a backup", path.display())]
    Line {
        /// The file.
        path: PathBuf,
        /// The position that the leaf would have, from 0.
        index: u64,
        /// What is wrong with it.
        cause: LineError,
    },
}

/// A line that is not a leaf.
#[derive(Debug, thiserror::Error)]
#[error("expected a JSON string or {{\"hash\": ...}}: {0}")]
pub struct LineError(#[from] serde_json::Error);

#[derive(Deserialize)]
struct HashLine {
    #[serde(alias = "pruned")]
    hash: Digest,
}

/// Parses the leaf on a line. A blank line has none.
pub fn parse_line(line: &[u8]) -> Result<Option<Leaf>, LineError> {
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii();
    Ok(match line.first() {
        None => None,
        Some(b'"') => Some(Leaf::with_text(serde_json::from_slice(line)?)),
        Some(_) => Some(serde_json::from_slice::<HashLine>(line)?.hash.into()),
    })
}

/// Whether an invalid line may have been cut short by a crash. A file with bare carriage returns
/// for line ends also reads as one unfinished line, and must not be taken for that.
pub fn may_be_torn(line: &[u8]) -> bool {
    !line.ends_with(b"\n") && !line.contains(&b'\r')
}

/// Adds the line for `leaf` to `out`.
pub fn write_line(leaf: &Leaf, out: &mut Vec<u8>) {
    let written = match &leaf.text {
        Some(text) => serde_json::to_writer(&mut *out, text),
        None => {
            out.extend(br#"{"hash":"#);
            serde_json::to_writer(&mut *out, &leaf.hash).map(|()| out.push(b'}'))
        }
    };
    written.expect("a string can be written to memory");
    out.push(b'\n');
}

/// The leaves of a file, one at a time. A last line that a crash cut short is not one of them.
pub fn leaves(
    path: &Path,
) -> Result<impl Iterator<Item = Result<Leaf, LogFileError>> + use<>, FileError> {
    let file = File::open(path).map_err(FileError::at("read", path))?;
    let (mut reader, path, mut index) = (BufReader::new(file), path.to_owned(), 0..);
    Ok(iter::from_fn(move || read_leaf(&mut reader, &path, index.next()?).transpose()))
}

/// Every leaf hash of a file.
pub fn read_hashes(path: impl AsRef<Path>) -> Result<Vec<Digest>, LogFileError> {
    leaves(path.as_ref())?.map(|leaf| Ok(leaf?.hash)).collect()
}

fn read_leaf(
    reader: &mut impl BufRead,
    path: &Path,
    index: u64,
) -> Result<Option<Leaf>, LogFileError> {
    loop {
        let mut line = Vec::new();
        reader.read_until(b'\n', &mut line).map_err(FileError::at("read", path))?;
        match parse_line(&line) {
            Ok(None) if !line.is_empty() => {}
            Ok(leaf) => return Ok(leaf),
            Err(_) if may_be_torn(&line) => return Ok(None),
            Err(cause) => return Err(LogFileError::Line { path: path.to_owned(), index, cause }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_three_forms_are_read_however_the_file_was_saved() {
        let (dir, leaf) = (tempfile::tempdir().unwrap(), Leaf::with_text("a \"leaf\"\n".into()));
        let mut lines = Vec::new();
        write_line(&leaf, &mut lines);
        write_line(&leaf.hash.into(), &mut lines);
        let lines = String::from_utf8(lines).unwrap().replace('\n', "\r\n\r\n");
        let path = dir.path().join("log.jsonl");
        for end in ["", "\n", "\n{\"hash\":\"12"] {
            let text = format!("\u{feff}{lines}{{\"pruned\":\"{}\"}}{end}", leaf.hash);
            std::fs::write(&path, text).unwrap();
            assert_eq!(read_hashes(&path).unwrap(), [leaf.hash; 3]);
        }
        std::fs::write(&path, format!("{lines}[1]\n")).unwrap();
        assert!(read_hashes(&path).unwrap_err().to_string().contains("leaf 2 is damaged"));
        std::fs::write(&path, lines.replace('\n', "")).unwrap();
        assert!(read_hashes(&path).unwrap_err().to_string().contains("leaf 0 is damaged"));
    }
}
