//! Parses a manifest's COSE envelope, which is a `COSE_Sign1` or a `COSE_Sign`.

use std::collections::BTreeMap;

use minicbor::data::Type;
use minicbor::decode::Error;
use minicbor::{Decode, Decoder, Encoder};

use crate::check::require;
use custody_evidence::keywords;

const SIGN1_TAG: u64 = 18;
const SIGN_TAG: u64 = 98;
const CONTENT_TYPE: &str = "application/agent-manifest+json";
const ENVELOPE_TYPE: &str = "application/agent-manifest+cose";

const ALG: Item<'_> = Item::Integer(1);
const CRIT: Item<'_> = Item::Integer(2);
const CTY: Item<'_> = Item::Integer(3);
const KID: Item<'_> = Item::Integer(4);
const TYP: Item<'_> = Item::Integer(16);

/// A header's label or value, as far as this profile looks at it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Item<'a> {
    Integer(i64),
    Bytes(&'a [u8]),
    Text(&'a str),
    Other,
}

impl<'a, C> Decode<'a, C> for Item<'a> {
    fn decode(cbor: &mut Decoder<'a>, _: &mut C) -> Result<Self, Error> {
        match cbor.datatype()? {
            Type::Bytes => cbor.bytes().map(Self::Bytes),
            Type::String => cbor.str().map(Self::Text),
            _ if cbor.probe().i64().is_ok() => cbor.i64().map(Self::Integer),
            _ => cbor.skip().map(|()| Self::Other),
        }
    }
}

/// The two headers of an envelope or of a signer.
#[derive(Clone, Copy)]
struct Headers<'a> {
    /// The bytes as received, since they are signed.
    protected: &'a [u8],
    /// Whether the unprotected header has `alg` or `crit`. The rest of it is never read.
    has_unprotected_alg_or_crit: bool,
}

impl<'a> Headers<'a> {
    fn read(cbor: &mut Decoder<'a>) -> Result<Self, Error> {
        let mut headers = Self { protected: cbor.bytes()?, has_unprotected_alg_or_crit: false };
        for entry in cbor.map_iter::<Item<'_>, Item<'_>>()? {
            headers.has_unprotected_alg_or_crit |= [ALG, CRIT].contains(&entry?.0);
        }
        Ok(headers)
    }

    fn protected(&self) -> Result<BTreeMap<Item<'a>, Item<'a>>, String> {
        let malformed = |_| "the protected header is not a CBOR map";
        let mut cbor = Decoder::new(self.protected);
        let mut labels = BTreeMap::new();
        for entry in cbor.map_iter().map_err(malformed)? {
            let (label, value) = entry.map_err(malformed)?;
            require(labels.insert(label, value).is_none(), "the protected header repeats a label")?;
        }
        require(cbor.position() == self.protected.len(), "bytes follow the protected header")?;
        require(!labels.contains_key(&CRIT), "crit (label 2) is not supported")?;
        require(
            !self.has_unprotected_alg_or_crit,
            "the unprotected header must have neither alg nor crit",
        )?;
        Ok(labels)
    }
}

keywords! {
    /// A signature algorithm of this profile.
    Algorithm {
        Ed25519 = "Ed25519",
        MlDsa65 = "ML-DSA-65",
    }
}

/// One signature, with all that is needed to check it but the key.
pub struct Signer<'a> {
    pub algorithm: Algorithm,
    /// SHA-256 of the raw public key.
    pub kid: &'a [u8],
    pub message: Vec<u8>,
    pub signature: &'a [u8],
}

/// An envelope of the right structure.
pub struct Envelope<'a> {
    pub payload: &'a [u8],
    body: Headers<'a>,
    /// Each signature, with headers of its own under `COSE_Sign`.
    signatures: Signatures<'a>,
}

/// Whether the bytes begin as either kind of envelope does.
pub fn is_tagged(bytes: &[u8]) -> bool {
    Decoder::new(bytes).tag().is_ok_and(|tag| [SIGN1_TAG, SIGN_TAG].contains(&tag.as_u64()))
}

/// Whether the bytes begin like an envelope without its tag.
pub fn is_untagged(bytes: &[u8]) -> bool {
    let mut cbor = Decoder::new(bytes);
    array_of(&mut cbor, 4).is_ok() && Headers::read(&mut cbor).is_ok()
}

impl<'a> Envelope<'a> {
    /// Parses a tagged envelope, which must fill `bytes`.
    pub fn read(bytes: &'a [u8]) -> Result<Self, Error> {
        let cbor = &mut Decoder::new(bytes);
        let tag = cbor.tag()?.as_u64();
        array_of(cbor, 4)?;
        let body = Headers::read(cbor)?;
        let payload =
            cbor.bytes().map_err(|error| error.with_message("the payload must be inline"))?;
        let signatures = match tag {
            SIGN1_TAG => vec![(None, cbor.bytes()?)],
            _ => read_signers(cbor)?,
        };
        if cbor.position() < bytes.len() {
            return Err(Error::message("bytes follow the envelope"));
        }
        Ok(Self { payload, body, signatures })
    }

    /// Checks the protected headers, and returns what they say of each signature.
    pub fn signers(&self) -> Result<Vec<Signer<'a>>, String> {
        let body = self.body.protected()?;
        for (label, name, expected) in
            [(CTY, "content type", CONTENT_TYPE), (TYP, "typ", ENVELOPE_TYPE)]
        {
            let is_expected = body.get(&label) == Some(&Item::Text(expected));
            require(is_expected, &format!("{name} must be {expected}"))?;
        }
        let signers = self.signatures.iter().map(|(own, signature)| self.signer(*own, signature));
        let signers: Vec<_> = signers.collect::<Result<_, _>>()?;
        let repeats =
            matches!(&signers[..], [first, second] if first.algorithm == second.algorithm);
        require(!repeats, "two signers use the same algorithm")?;
        Ok(signers)
    }

    fn signer(&self, own: Option<Headers<'a>>, signature: &'a [u8]) -> Result<Signer<'a>, String> {
        let labels = own.unwrap_or(self.body).protected()?;
        let algorithm = match labels.get(&ALG) {
            Some(Item::Integer(-19 | -8)) => Algorithm::Ed25519,
            Some(Item::Integer(-49)) => Algorithm::MlDsa65,
            _ => return Err("alg must be Ed25519 (-19 or -8) or ML-DSA-65 (-49)".into()),
        };
        let Some(Item::Bytes(kid)) = labels.get(&KID) else {
            return Err("kid must be a byte string".into());
        };
        let message = match own {
            None => signed_bytes("Signature1", &[self.body.protected, &[], self.payload]),
            Some(own) => {
                signed_bytes("Signature", &[self.body.protected, own.protected, &[], self.payload])
            }
        };
        Ok(Signer { algorithm, kid, message, signature })
    }
}

type Signatures<'a> = Vec<(Option<Headers<'a>>, &'a [u8])>;

fn read_signers<'a>(cbor: &mut Decoder<'a>) -> Result<Signatures<'a>, Error> {
    let Some(count @ 1..=2) = cbor.array()? else {
        return Err(Error::message("expected a list of one or two signers"));
    };
    let read_signer = |_| {
        array_of(cbor, 3)?;
        Ok((Some(Headers::read(cbor)?), cbor.bytes()?))
    };
    (0..count).map(read_signer).collect()
}

fn array_of(cbor: &mut Decoder<'_>, length: u64) -> Result<(), Error> {
    if cbor.array()? == Some(length) {
        return Ok(());
    }
    Err(Error::message(format!("expected an array of {length} items")))
}

/// RFC 9052's `Sig_structure`.
fn signed_bytes(context: &str, parts: &[&[u8]]) -> Vec<u8> {
    let mut cbor = Encoder::new(Vec::new());
    let begun = cbor.array(parts.len() as u64 + 1).and_then(|cbor| cbor.str(context));
    let written = begun.and_then(|cbor| parts.iter().try_fold(cbor, |cbor, part| cbor.bytes(part)));
    written.expect("a Vec takes any bytes");
    cbor.into_writer()
}
