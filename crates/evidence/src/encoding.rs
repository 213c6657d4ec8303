//! Base64 in the variants that the formats use, and deserializing through `FromStr`.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::{URL_SAFE_NO_PAD, URL_SAFE_NO_PAD_INDIFFERENT};
use serde::Deserializer;

pub use base64::DecodeError;

/// Every receipt passes through this engine, so it is the vectorised one where there is one.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
static STANDARD: std::sync::LazyLock<base64::engine::Simd> = std::sync::LazyLock::new(|| {
    base64::engine::Simd::standard(base64::engine::general_purpose::PAD)
});
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
use base64::engine::general_purpose::STANDARD;

/// Standard, padded base64.
pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    STANDARD.encode(bytes)
}

/// Gives the same text to `take` piece by piece, without ever holding all of it.
pub(crate) fn base64_pieces(bytes: &[u8], mut take: impl FnMut(&[u8])) {
    let mut text = [0; 4096];
    for piece in bytes.chunks(text.len() / 4 * 3) {
        let length =
            STANDARD.encode_slice(piece, &mut text).expect("three bytes make four characters");
        take(&text[..length]);
    }
}

/// Reads standard, padded base64. Each value has exactly one accepted spelling.
pub fn from_base64(text: impl AsRef<[u8]>) -> Result<Vec<u8>, DecodeError> {
    STANDARD.decode(text)
}

/// URL-safe base64 without padding.
pub fn base64url(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

/// Reads URL-safe base64, padded or not.
pub fn from_base64url(text: impl AsRef<[u8]>) -> Result<Vec<u8>, DecodeError> {
    URL_SAFE_NO_PAD_INDIFFERENT.decode(text)
}

/// Deserializes a string through the type's [`FromStr`], without copying it.
pub fn from_text<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    deserializer: D,
) -> Result<T, D::Error> {
    struct Text<T>(PhantomData<T>);

    impl<T: FromStr<Err: Display>> serde::de::Visitor<'_> for Text<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
    }

    deserializer.deserialize_str(Text(PhantomData))
}
