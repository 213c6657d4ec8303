//! What a child writes beside its messages while it starts, which says why it fails if it does.

use parking_lot::Mutex;

use crate::upstream::endpoint::quote;

/// npm names the cause in its first lines, and Python in its last.
const LINES_AT_EACH_END: usize = 3;

pub struct Transcript(Mutex<Option<Vec<String>>>);

impl Transcript {
    pub fn new() -> Self {
        Self(Mutex::new(Some(Vec::new())))
    }

    pub fn add(&self, line: &[u8]) {
        let mut lines = self.0.lock();
        let Some(lines) = lines.as_mut() else { return };
        let text = String::from_utf8_lossy(line);
        let is_stack_frame = text.starts_with("    at ") || text.starts_with("  File ");
        if !is_stack_frame && text.contains(char::is_alphabetic) {
            if lines.len() == 2 * LINES_AT_EACH_END {
                lines.remove(LINES_AT_EACH_END);
            }
            lines.push(quote(&text));
        }
    }

    /// The lines so far, as one. Later ones are not kept, since they may be about a caller's data.
    pub fn finish(&self) -> String {
        self.0.lock().take().unwrap_or_default().join(" | ")
    }
}
