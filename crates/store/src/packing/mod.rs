//! Compresses what the store keeps, with zstd.
//!
//! Most of a receipt repeats other receipts, and a commit may hold only one. So each
//! value is compressed against a dictionary, which is the fixed text in `dictionary.txt` followed by
//! the value's [`SharedTexts`]. Those are stored once, and the value names them by their ids.
//!
//! ```text
//! value = the number of shared texts (1 byte), the id of each (16 bytes), one zstd frame
//! frame = for each field: its length (4 bytes, little-endian), its bytes
//! ```
//!
//! This layout and `dictionary.txt` are part of the stored format, and never change.

mod shared_texts;

use std::collections::{BTreeMap, HashMap, HashSet};

use custody_sql::{Command, Error, Result, Tx, values};
use zstd::zstd_safe::{self, CCtx, DCtx};

pub use shared_texts::SharedTexts;

const DICTIONARY: &[u8] = include_bytes!("dictionary.txt");
/// No stored value is this large, so a frame that claims to be is damaged.
const MAX_UNPACKED_BYTES: u64 = 1 << 30;
/// From this size on, a better compression is worth its time.
const LARGE_BYTES: usize = 8 << 10;
/// A reader forgets the texts that it has fetched once they are this large.
const MAX_FETCHED_BYTES: usize = 4 << 20;
/// How many ids a writer remembers to have stored.
const MAX_KNOWN_TEXTS: usize = 16 << 10;

/// The start of a shared text's digest.
type TextId = [u8; 16];

/// How long a value will be kept, which decides how much time its compression may take.
#[derive(Clone, Copy)]
pub(crate) enum Lifetime {
    OneCall,
    Permanent,
}

/// Packs the values that one process writes, and stores the shared texts that they need.
#[derive(Default)]
pub(crate) struct Packer {
    context: CCtx<'static>,
    /// The texts that the store has, as far as this process knows.
    known: HashSet<TextId>,
    /// The texts that the open transaction uses, each packed if it is not among the known ones.
    used: BTreeMap<TextId, Option<Vec<u8>>>,
}

impl Packer {
    /// Packs `fields`. The transaction that stores the result must call [`Packer::store_texts`].
    pub fn pack(
        &mut self,
        fields: &[&[u8]],
        shared: &[&SharedTexts],
        lifetime: Lifetime,
    ) -> Vec<u8> {
        let (mut ids, mut dictionary) = (Vec::new(), DICTIONARY.to_vec());
        for (id, text) in shared.iter().flat_map(|it| it.ids().iter().zip(it.texts())) {
            if !self.used.contains_key(id) {
                let is_new = !self.known.contains(id);
                let packed = is_new.then(|| self.pack_alone(&[text.as_bytes()]));
                self.used.insert(*id, packed);
            }
            if !ids.contains(id) {
                ids.push(*id);
                dictionary.extend(text.as_bytes());
            }
        }
        let content = join_fields(fields);
        let level = match lifetime {
            _ if fields.iter().any(|field| field.len() >= LARGE_BYTES) => 3,
            Lifetime::OneCall => -1,
            // Among several entries, the quickest level finds as much as any.
            Lifetime::Permanent if fields.len() > 2 => 1,
            Lifetime::Permanent => 3,
        };
        let mut frame = Vec::with_capacity(zstd::compress_bound(content.len()));
        let compressed = self.context.compress_using_dict(&mut frame, &content, &dictionary, level);
        compressed.expect("the buffer has room for the largest frame");
        drop(content);
        [&[ids.len() as u8], ids.as_flattened(), &frame].concat()
    }

    /// Packs `fields` that have no shared texts.
    pub fn pack_alone(&mut self, fields: &[&[u8]]) -> Vec<u8> {
        self.pack(fields, &[], Lifetime::Permanent)
    }

    /// Stores the shared texts of all that was packed since the last time. Those that this process
    /// has stored before are only required to be there, as a restore may have removed them.
    pub fn store_texts(&mut self, tx: &mut Tx) -> Result<()> {
        let used = std::mem::take(&mut self.used);
        let known = used.iter().filter(|(_, new)| new.is_none()).map(|(id, _)| values![&id[..]]);
        let select = "SELECT 1 FROM shared_texts WHERE {keys}";
        tx.queue(Command::matching(select, &["id"], known).required())?;
        let new = used.iter().filter_map(|(id, new)| Some(values![&id[..], new.as_deref()?]));
        let insert = "INSERT INTO shared_texts VALUES {rows} ON CONFLICT DO NOTHING";
        tx.queue(Command::rows(insert, new))?;
        if self.known.len() >= MAX_KNOWN_TEXTS {
            self.known.clear();
        }
        self.known.extend(used.into_keys());
        Ok(())
    }

    /// Forgets which texts are stored, because a transaction has failed.
    pub fn forget(&mut self) {
        self.known.clear();
        self.used.clear();
    }
}

/// Unpacks the values that one transaction reads.
#[derive(Default)]
pub(crate) struct Unpacker {
    context: DCtx<'static>,
    texts: HashMap<TextId, Vec<u8>>,
}

impl Unpacker {
    /// Reads, in one query, the shared texts that `values` need.
    pub fn fetch_texts<'a>(
        &mut self,
        tx: &mut Tx,
        values: impl Iterator<Item = &'a [u8]>,
    ) -> Result<()> {
        if self.texts.values().map(Vec::len).sum::<usize>() > MAX_FETCHED_BYTES {
            self.texts.clear();
        }
        let ids = values.filter_map(|value| split(value).ok()).flat_map(|(ids, _)| ids);
        let missing: HashSet<_> = ids.filter(|id| !self.texts.contains_key(*id)).collect();
        let keys = missing.into_iter().map(|id| values![&id[..]]);
        let select = "SELECT id, packed FROM shared_texts WHERE {keys}";
        for (id, packed) in tx.find::<(Vec<u8>, Vec<u8>), _>(select, &["id"], keys)? {
            let [text] = self.unpack_exactly(&packed)?;
            self.texts.insert(id.try_into().map_err(|_| damaged("has a bad id"))?, text);
        }
        Ok(())
    }

    /// The fields of a value whose shared texts have been fetched.
    pub fn unpack(&mut self, value: &[u8]) -> Result<Vec<Vec<u8>>> {
        let ((ids, frame), mut dictionary) = (split(value)?, DICTIONARY.to_vec());
        for id in ids {
            dictionary.extend(self.text(id)?);
        }
        let mut content = Vec::with_capacity(unpacked_size(frame)?);
        let decompressed = self.context.decompress_using_dict(&mut content, frame, &dictionary);
        decompressed.map_err(|code| damaged(zstd_safe::get_error_name(code)))?;
        split_fields(&content).ok_or_else(|| damaged("is cut short"))
    }

    /// Like [`Unpacker::unpack`], for a value that has `N` fields.
    pub fn unpack_exactly<const N: usize>(&mut self, value: &[u8]) -> Result<[Vec<u8>; N]> {
        self.unpack(value)?.try_into().map_err(|_| damaged("has the wrong number of fields"))
    }

    /// The shared texts of a value, which have been fetched.
    pub fn texts_of(&self, value: &[u8]) -> Result<SharedTexts> {
        let text = |id| Ok(String::from_utf8_lossy(self.text(id)?).into_owned());
        split(value)?.0.iter().map(text).collect::<Result<_>>().map(SharedTexts::new)
    }

    fn text(&self, id: &TextId) -> Result<&[u8]> {
        self.texts.get(id).map(Vec::as_slice).ok_or_else(|| damaged("lacks a shared text"))
    }
}

fn unpacked_size(frame: &[u8]) -> Result<usize> {
    let size = zstd_safe::get_frame_content_size(frame).ok().flatten();
    let size = size.filter(|size| *size <= MAX_UNPACKED_BYTES);
    Ok(size.ok_or_else(|| damaged("has no valid size"))? as usize)
}

fn split(value: &[u8]) -> Result<(&[TextId], &[u8])> {
    let parts = value
        .split_first()
        .and_then(|(count, rest)| rest.split_at_checked(usize::from(*count) * size_of::<TextId>()));
    let (ids, frame) = parts.ok_or_else(|| damaged("is cut short"))?;
    Ok((ids.as_chunks().0, frame))
}

fn join_fields(fields: &[&[u8]]) -> Vec<u8> {
    let mut content = Vec::with_capacity(fields.iter().map(|field| 4 + field.len()).sum());
    for field in fields {
        content.extend((field.len() as u32).to_le_bytes());
        content.extend(*field);
    }
    content
}

fn split_fields(mut content: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut fields = Vec::new();
    while let Some((length, rest)) = content.split_first_chunk() {
        let field;
        (field, content) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        fields.push(field.to_vec());
    }
    content.is_empty().then_some(fields)
}

fn damaged(problem: &str) -> Error {
    Error::Damaged(format!("cannot unpack a value ({problem})"))
}

#[cfg(test)]
mod tests {
    use custody_evidence::Digest;

    use super::*;

    #[test]
    fn the_dictionary_is_the_one_that_stores_were_written_with() {
        assert_eq!(Digest::of(DICTIONARY).short(), "afb577bf28b9");
    }

    #[test]
    fn a_value_reads_back_and_a_truncated_one_is_an_error() {
        let fields: [&[u8]; 3] = [b"", &[0xff; 20_000], b"\0text"];
        let packed = Packer::default().pack_alone(&fields);
        let mut unpacker = Unpacker::default();
        assert_eq!(unpacker.unpack(&packed).unwrap(), fields);
        for length in 0..packed.len() {
            assert!(matches!(unpacker.unpack(&packed[..length]), Err(Error::Damaged(_))));
        }
    }
}
