//! Searches files for what must not be in them.

use std::fs;
use std::path::{Path, PathBuf};

use zstd::zstd_safe::{self, DCtx};

const ZSTD_MAGIC: [u8; 4] = zstd_safe::MAGICNUMBER.to_le_bytes();

/// The files below `dir` in which `matches` finds something, as it is or inside a zstd frame. Frames
/// are found anywhere in a file, so those in a database's deleted rows count too.
pub fn files_matching(dir: &Path, matches: &dyn Fn(&[u8]) -> bool) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if path.is_dir() {
            found.extend(files_matching(&path, matches));
        } else if let Ok(bytes) = fs::read(&path)
            && (matches(&bytes) || frames(&bytes).any(|content| matches(&content)))
        {
            found.push(path);
        }
    }
    found
}

/// The files below `dir` that hold `text`. See [`files_matching`].
pub fn files_holding(dir: &Path, text: &str) -> Vec<PathBuf> {
    files_matching(dir, &|bytes| String::from_utf8_lossy(bytes).contains(text))
}

/// The content of each frame in `bytes`, with zeros for whatever it takes from its dictionary.
fn frames(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let (mut context, dictionary) = (DCtx::create(), vec![0; 1 << 20]);
    let starts = bytes.windows(4).enumerate().filter(|(_, window)| *window == ZSTD_MAGIC);
    starts.filter_map(move |(start, _)| {
        let frame =
            &bytes[start..start + zstd_safe::find_frame_compressed_size(&bytes[start..]).ok()?];
        let mut content = Vec::with_capacity(1 << 20);
        context.decompress_using_dict(&mut content, frame, &dictionary).ok().map(|_| content)
    })
}
