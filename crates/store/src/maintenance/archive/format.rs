//! Writes and reads the compressed objects of an archive. `docs/reference/operations.md` describes
//! the format for auditors.
//!
//! An object is one zstd frame with groups of bundles. A group keeps its signatures, its proofs and
//! its payloads apart, because each kind compresses best in a block of its own. What the bundles
//! repeat, such as a grant or the upper hashes of a proof, is left to zstd.

use std::io::{self, BufRead, BufReader, Cursor, Read, Take, Write};
use std::sync::Arc;

use bytes::Bytes;
use custody_evidence::Envelope;
use custody_evidence::head::Proof;
use custody_evidence::merkle::Inclusion;
use custody_evidence::receipt::Bundle;
use custody_plumbing::files;
use serde::{Deserialize, Serialize};
use zstd::stream::{read, write};

const LEVEL: i32 = 6;
/// A window of 8 MiB reaches back past a few hundred different large grants.
const WINDOW_LOG: u32 = 23;
/// An object takes no further group once it has this many bytes before or after compression.
const FULL_BYTES: u64 = 256 << 20;
const FULL_COMPRESSED_BYTES: usize = 4 << 20;
/// The most bytes of a group without its statements' payloads.
const MAX_METADATA_BYTES: u64 = 32 << 20;
/// The most that is decompressed of one object. Its last group may be the largest receipt.
const MAX_BYTES: u64 = FULL_BYTES + MAX_METADATA_BYTES + files::MAX_BYTES;

/// The first line of a group: the size of each payload.
#[derive(Serialize, Deserialize)]
struct Sizes {
    heads: Vec<u64>,
    statements: Vec<u64>,
}

/// A statement's proof, with the position of its head in the group.
#[derive(Serialize, Deserialize)]
struct ProofLine {
    head: usize,
    inclusion: Inclusion,
}

/// An object that is being written.
pub(super) struct Encoder {
    frame: write::Encoder<'static, Vec<u8>>,
    bytes: u64,
}

impl Encoder {
    pub fn new() -> io::Result<Self> {
        let mut frame = write::Encoder::new(Vec::new(), LEVEL)?;
        frame.window_log(WINDOW_LOG)?;
        frame.long_distance_matching(true)?;
        Ok(Self { frame, bytes: 0 })
    }

    /// Adds one group, which is a page of the store.
    pub fn add(&mut self, bundles: Vec<Bundle>) -> io::Result<()> {
        let (mut heads, mut statements, mut proofs) = (Vec::new(), Vec::new(), Vec::new());
        for Bundle { envelope, proof: Proof { inclusion, tree_head } } in bundles {
            if heads.last() != Some(&tree_head) {
                heads.push(tree_head);
            }
            proofs.push(serde_json::to_vec(&ProofLine { head: heads.len() - 1, inclusion })?);
            statements.push(envelope.split());
        }
        let heads: Vec<_> = heads.into_iter().map(|it| Arc::unwrap_or_clone(it).split()).collect();
        let sizes = |of: &[(Vec<u8>, _)]| of.iter().map(|it| it.0.len() as u64).collect();
        let sizes = Sizes { heads: sizes(&heads), statements: sizes(&statements) };
        self.block([serde_json::to_vec(&sizes)?])?;
        self.block(heads.iter().chain(&statements).map(|(_, envelope)| envelope))?;
        self.block(proofs)?;
        self.block(heads.iter().map(|(payload, _)| payload))?;
        self.block(statements.iter().map(|(payload, _)| payload))
    }

    fn block(&mut self, lines: impl IntoIterator<Item: AsRef<[u8]>>) -> io::Result<()> {
        for line in lines {
            self.frame.write_all(line.as_ref())?;
            self.frame.write_all(b"\n")?;
            self.bytes += line.as_ref().len() as u64 + 1;
        }
        self.frame.flush()
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= FULL_BYTES || self.frame.get_ref().len() >= FULL_COMPRESSED_BYTES
    }

    pub fn finish(self) -> io::Result<Vec<u8>> {
        self.frame.finish()
    }
}

/// Reads the bundles of an object, and holds the payload of only one at a time.
pub(super) struct Decoder {
    input: Input,
    /// The rest of the current group: each payload's size, its envelope without it, and its proof.
    statements: std::vec::IntoIter<(u64, String, Proof)>,
}

type Input = BufReader<Take<read::Decoder<'static, Cursor<Bytes>>>>;

impl Decoder {
    pub fn new(object: Bytes) -> io::Result<Self> {
        let mut frame = read::Decoder::with_buffer(Cursor::new(object))?;
        frame.window_log_max(WINDOW_LOG)?;
        Ok(Self { input: BufReader::new(frame.take(MAX_BYTES)), statements: Default::default() })
    }

    /// The next bundle, or `None` at the end.
    pub fn read(&mut self) -> io::Result<Option<Bundle>> {
        loop {
            if let Some((size, envelope, proof)) = self.statements.next() {
                let envelope = with_payload(&mut self.input, size, &envelope)?;
                return Ok(Some(Bundle { envelope, proof }));
            }
            if self.input.fill_buf()?.is_empty() {
                let is_cut_off = self.input.get_ref().limit() == 0;
                return if is_cut_off { Err(too_large()) } else { Ok(None) };
            }
            self.statements = group(&mut (&mut self.input).take(MAX_METADATA_BYTES))?.into_iter();
        }
    }
}

/// Reads a group up to the payloads of its statements.
fn group(input: &mut impl BufRead) -> io::Result<Vec<(u64, String, Proof)>> {
    let Sizes { heads, statements } = serde_json::from_str(&line(input)?)?;
    let mut lines = |count| (0..count).map(|_| line(input)).collect::<io::Result<Vec<_>>>();
    let (head_envelopes, envelopes) = (lines(heads.len())?, lines(statements.len())?);
    let proofs = lines(statements.len())?;
    let head = |(size, envelope): (_, String)| with_payload(input, size, &envelope).map(Arc::new);
    let heads: Vec<_> =
        heads.into_iter().zip(head_envelopes).map(head).collect::<Result<_, _>>()?;
    let statement = |((size, envelope), proof): (_, String)| {
        let ProofLine { head, inclusion } = serde_json::from_str(&proof)?;
        let tree_head = heads.get(head).ok_or_else(|| io::Error::other("a proof has no head"))?;
        Ok((size, envelope, Proof { inclusion, tree_head: tree_head.clone() }))
    };
    statements.into_iter().zip(envelopes).zip(proofs).map(statement).collect()
}

fn line(input: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    input.read_line(&mut line)?;
    if line.ends_with('\n') { Ok(line) } else { Err(too_large()) }
}

/// Reads a payload of `size` bytes, and puts it into `envelope`.
fn with_payload(input: &mut impl Read, size: u64, envelope: &str) -> io::Result<Envelope> {
    if size > files::MAX_BYTES {
        return Err(too_large());
    }
    let mut payload = Vec::new();
    payload.try_reserve_exact(size as usize + 1)?;
    let is_whole = input.take(size + 1).read_to_end(&mut payload)? as u64 > size;
    if !is_whole || payload.pop() != Some(b'\n') {
        return Err(too_large());
    }
    Envelope::join(payload, envelope).map_err(io::Error::other)
}

fn too_large() -> io::Error {
    io::Error::other("it is cut short, or holds more than an archive's object may")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_bundle_of(text: impl Read) -> io::Result<Option<Bundle>> {
        Decoder::new(zstd::encode_all(text, 1)?.into())?.read()
    }

    #[test]
    fn an_endless_line_and_a_payload_over_the_limit_are_refused() {
        let endless = io::repeat(b' ').take(2 * MAX_METADATA_BYTES);
        let huge = format!("{{\"heads\":[{}],\"statements\":[]}}\n{{}}\n", u64::MAX);
        let no_groups = &b"{\"heads\":[],\"statements\":[]}\n"[..];
        for outcome in [first_bundle_of(endless.chain(no_groups)), first_bundle_of(huge.as_bytes())]
        {
            assert_eq!(outcome.unwrap_err().to_string(), too_large().to_string());
        }
        assert_eq!(first_bundle_of(no_groups).unwrap(), None);
    }
}
