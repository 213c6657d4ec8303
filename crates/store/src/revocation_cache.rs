//! Remembers the revocations that a process knows, and how far it has read the stored ones.

use std::collections::HashSet;

use crate::Revoked;

#[derive(Default)]
pub(crate) struct RevocationCache {
    /// Every revocation that this process has written or read.
    known: HashSet<Revoked>,
    position: Option<Position>,
}

#[derive(Clone, Copy)]
struct Position {
    /// The highest number that has been read.
    number: u64,
    /// How often the database may have been replaced until then. Another copy has other numbers.
    replacements: u64,
}

impl RevocationCache {
    pub fn remember(&mut self, revocations: impl Iterator<Item = Revoked>) {
        self.known.extend(revocations);
    }

    /// The number after which to go on reading, unless everything has to be read again.
    pub fn position(&self, replacements: u64) -> Option<u64> {
        self.position.filter(|it| it.replacements == replacements).map(|it| it.number)
    }

    pub fn forget_position(&mut self) {
        self.position = None;
    }

    /// Takes note that all revocations up to `number` have been read.
    pub fn advance(&mut self, read: &[Revoked], number: u64, replacements: u64) {
        self.remember(read.iter().cloned());
        self.position = Some(Position { number, replacements });
    }

    /// Remembers the `stored` revocations, and returns the known ones that are missing from them.
    pub fn find_lost(&mut self, stored: &[Revoked]) -> Vec<Revoked> {
        self.remember(stored.iter().cloned());
        let stored: HashSet<_> = stored.iter().collect();
        self.known.iter().filter(|revocation| !stored.contains(revocation)).cloned().collect()
    }
}
