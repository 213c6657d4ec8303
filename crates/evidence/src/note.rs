//! Signed notes, checkpoints and cosignatures, as c2sp.org specifies them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer};

use crate::encoding::{base64, from_base64};
use crate::head::TreeHead;
use crate::published::DEFAULT_TENANT;
use crate::{Digest, PrivateKey, PublicKey, Time};

const SIGNATURE_PREFIX: &str = "\u{2014} ";
const MAX_SIGNATURES: usize = 100;

/// Text that does not parse as a note, a checkpoint or a key.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoteError {
    /// A note was expected.
    #[error("not a signed note: {0}")]
    Note(&'static str),
    /// A checkpoint was expected.
    #[error("not a checkpoint: its {0} is missing or wrong")]
    Checkpoint(&'static str),
    /// A verifier key was expected.
    #[error("not an Ed25519 verifier key (NAME+ID+KEY): its {0} is missing or wrong")]
    Key(&'static str),
}

/// Whether `name` can name a key, and so a log.
pub fn is_key_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || c.is_control() || c == '+')
}

/// A decimal number without sign or leading zeros.
pub fn parse_decimal(text: &str) -> Option<u64> {
    text.parse().ok().filter(|number: &u64| number.to_string() == text)
}

/// A hash in base64.
pub fn parse_hash(text: &str) -> Option<Digest> {
    from_base64(text).ok()?.try_into().ok().map(Digest)
}

/// The role of a key, which decides what its signature means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The key belongs to the log that issued the checkpoint.
    Log = 0x01,
    /// The key belongs to a witness. It signs that this was the largest consistent checkpoint that it
    /// had seen at a given time.
    Witness = 0x04,
}

/// A named key that checks a note's signatures.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifierKey {
    /// The name on its signature lines.
    pub name: String,
    /// Its role.
    pub role: Role,
    /// The key.
    pub key: PublicKey,
}

impl VerifierKey {
    /// The key with which the log `origin` signs.
    pub fn log(origin: &str, key: PublicKey) -> Self {
        Self { name: origin.to_owned(), role: Role::Log, key }
    }

    /// The key with which the witness `name` cosigns.
    pub fn witness(name: &str, key: PublicKey) -> Self {
        Self { name: name.to_owned(), role: Role::Witness, key }
    }

    fn material(&self) -> Vec<u8> {
        [&[self.role as u8][..], self.key.as_bytes()].concat()
    }

    fn id(&self) -> [u8; 4] {
        let [a, b, c, d, ..] = Digest::of_parts(&[self.name.as_bytes(), b"\n", &self.material()]).0;
        [a, b, c, d]
    }

    fn line(&self, signature: &[u8]) -> Signature {
        Signature { name: self.name.clone(), bytes: [&self.id(), signature].concat() }
    }

    /// Whether `signature`, a line without its key id, holds for `text`.
    fn verifies(&self, text: &str, signature: &[u8]) -> bool {
        match self.role {
            Role::Log => self.key.verifies(text.as_bytes(), signature),
            Role::Witness => signature.split_first_chunk().is_some_and(|(time, signature)| {
                self.key.verifies(cosigned(text, u64::from_be_bytes(*time)).as_bytes(), signature)
            }),
        }
    }
}

fn cosigned(text: &str, seconds: u64) -> String {
    format!("cosignature/v1\ntime {seconds}\n{text}")
}

impl fmt::Display for VerifierKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}+{}+{}", self.name, const_hex::encode(self.id()), base64(self.material()))
    }
}

impl FromStr for VerifierKey {
    type Err = NoteError;

    fn from_str(text: &str) -> Result<Self, NoteError> {
        let mut parts = text.trim().splitn(3, '+');
        let name = parts.next().filter(|name| is_key_name(name)).ok_or(NoteError::Key("name"))?;
        let id = parts.next().ok_or(NoteError::Key("id"))?;
        let material = parts.next().and_then(|text| from_base64(text).ok()).unwrap_or_default();
        let (role, key) = match material.split_first() {
            Some((0x01, key)) => (Role::Log, key),
            Some((0x04, key)) => (Role::Witness, key),
            _ => return Err(NoteError::Key("key")),
        };
        let key = PublicKey::from_bytes(key).map_err(|_| NoteError::Key("key"))?;
        let parsed = Self { name: name.to_owned(), role, key };
        (const_hex::encode(parsed.id()) == id).then_some(parsed).ok_or(NoteError::Key("id"))
    }
}

impl<'de> Deserialize<'de> for VerifierKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::encoding::from_text(deserializer)
    }
}

/// One signature line of a note.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    name: String,
    /// The key id, then whatever that kind of key writes.
    bytes: Vec<u8>,
}

impl FromStr for Signature {
    type Err = NoteError;

    fn from_str(line: &str) -> Result<Self, NoteError> {
        let parse = || {
            let (name, bytes) = line.strip_prefix(SIGNATURE_PREFIX)?.split_once(' ')?;
            let bytes = from_base64(bytes).ok()?;
            (is_key_name(name) && bytes.len() > 4).then(|| Self { name: name.to_owned(), bytes })
        };
        parse().ok_or(NoteError::Note("a signature line is malformed"))
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{SIGNATURE_PREFIX}{} {}", self.name, base64(&self.bytes))
    }
}

/// Lines of text, and signatures over them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    /// What is signed, with its last newline.
    pub text: String,
    /// The signatures, checked or not.
    pub signatures: Vec<Signature>,
}

impl Note {
    /// A witness's signature line for this note.
    pub fn cosignature(&self, name: &str, key: &PrivateKey, at: Time) -> Signature {
        let seconds = at.timestamp().as_second().unsigned_abs();
        let signature = key.sign(cosigned(&self.text, seconds).as_bytes());
        VerifierKey::witness(name, key.public())
            .line(&[&seconds.to_be_bytes()[..], &signature].concat())
    }

    /// The line by which `key` signed. There is none if any line in its name fails.
    pub fn signature_of(&self, key: &VerifierKey) -> Option<&Signature> {
        let id = key.id();
        let claimed = |line: &&Signature| line.name == key.name && line.bytes.starts_with(&id);
        let mut lines = self.signatures.iter().filter(claimed).peekable();
        let first = *lines.peek()?;
        lines.all(|line| key.verifies(&self.text, &line.bytes[id.len()..])).then_some(first)
    }
}

impl FromStr for Note {
    type Err = NoteError;

    fn from_str(note: &str) -> Result<Self, NoteError> {
        if note.contains(|c: char| c < ' ' && c != '\n') {
            return Err(NoteError::Note("it holds a control character"));
        }
        let (text, lines) = note
            .strip_suffix('\n')
            .and_then(|note| note.rsplit_once("\n\n"))
            .ok_or(NoteError::Note("it needs text, an empty line, and signature lines"))?;
        if lines.split('\n').count() > MAX_SIGNATURES {
            return Err(NoteError::Note("it has more than 100 signatures"));
        }
        let signatures = lines.split('\n').map(str::parse).collect::<Result<_, _>>()?;
        Ok(Self { text: format!("{text}\n"), signatures })
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.text)?;
        self.signatures.iter().try_for_each(|line| line.fmt(f))
    }
}

/// A tree head as the text of a note.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NoteHead {
    /// The log's name, which is also its key's.
    pub origin: String,
    /// The size and the root.
    pub tree: (u64, Digest),
}

impl NoteHead {
    /// Reads the text of `note`. No signature is checked, and extension lines are passed over.
    pub fn read(note: &Note) -> Result<Self, NoteError> {
        let mut lines = note.text.split_terminator('\n');
        let origin =
            lines.next().filter(|line| !line.is_empty()).ok_or(NoteError::Checkpoint("origin"))?;
        let size = lines.next().and_then(parse_decimal).ok_or(NoteError::Checkpoint("size"))?;
        let root = lines.next().and_then(parse_hash).ok_or(NoteError::Checkpoint("root"))?;
        if lines.any(str::is_empty) {
            return Err(NoteError::Checkpoint("extension line"));
        }
        Ok(Self { origin: origin.to_owned(), tree: (size, root) })
    }

    /// Signs this head as its log.
    pub fn sign(&self, key: &PrivateKey) -> Note {
        let (size, root) = self.tree;
        let text = format!("{}\n{size}\n{}\n", self.origin, base64(root.0));
        let line = VerifierKey::log(&self.origin, key.public()).line(&key.sign(text.as_bytes()));
        Note { text, signatures: vec![line] }
    }
}

/// A log's id is its origin.
impl From<&TreeHead> for NoteHead {
    fn from(head: &TreeHead) -> Self {
        Self { origin: head.log.as_deref().unwrap_or(DEFAULT_TENANT).to_owned(), tree: head.tree() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_specifications_example_verifies_and_is_written_back_unchanged() {
        let key = "example.com/foo+530d903a+AekyeRrm56hApGFkyQR4ZCbV54Id2LKaANYcrnKv3U2k";
        let text = "This is an example message.\n\n\u{2014} example.com/foo Uw2QOkn8srV1yJGh2VYRlL1Tnagv1YEq6TfXppzi2ONncAlTgK7Ztg1ERYNZXsYjOBH3mFXmRKuwHjG1Yu72IneyaQM=\n";
        let (verifier, note): (VerifierKey, Note) = (key.parse().unwrap(), text.parse().unwrap());
        assert!(note.signature_of(&verifier).is_some());
        assert_eq!((verifier.to_string(), note.to_string()), (key.into(), text.into()));
        let changed: Note = text.replace("an example", "another").parse().unwrap();
        assert!(changed.signature_of(&verifier).is_none());
        assert_eq!(key.replace("530d", "530e").parse::<VerifierKey>(), Err(NoteError::Key("id")));
    }

    #[test]
    fn a_cosignature_is_no_log_signature_and_lines_of_unknown_kinds_are_kept() {
        let (log, witness) = (PrivateKey::generate(), PrivateKey::generate());
        let head = NoteHead { origin: "example.com/log".into(), tree: (7, Digest::of("root")) };
        let note = head.sign(&log);
        let cosignature = note.cosignature("w", &witness, Time::now());
        let text = format!("{note}{cosignature}\u{2014} other {}\n", base64([6; 2500]));
        let note: Note = text.parse().unwrap();
        assert_eq!((NoteHead::read(&note).unwrap(), note.to_string()), (head, text));
        assert!(note.signature_of(&VerifierKey::witness("w", witness.public())).is_some());
        assert!(note.signature_of(&VerifierKey::log("w", witness.public())).is_none());
    }

    #[test]
    fn a_size_has_one_spelling() {
        assert_eq!(
            ["0", "10", "01", "+1", ""].map(parse_decimal),
            [Some(0), Some(10), None, None, None]
        );
    }
}
