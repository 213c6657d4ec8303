//! Reading a stored predicate or statement without parsing its large values.
//!
//! Arguments such as `[[0],[0],...]` take dozens of times their text once parsed. Work that only
//! passes them on, or has no use for them, leaves them as text.

use std::collections::BTreeMap;

use custody_evidence::{Envelope, Json, Object, PrivateKey};
use serde_json::value::RawValue;
use uuid::Uuid;

/// A longer list or object is left as text. It is more than any list that the gateway itself makes.
const MAX_PARSED_BYTES: usize = 512 << 10;

/// The values that were left as text, each with the string that stands in its place.
#[derive(Default)]
pub struct ShallowParser<'a>(Vec<(String, &'a str)>);

impl<'a> ShallowParser<'a> {
    /// Parses `text`. The first `depth` levels of objects are the gateway's own, and are always read.
    pub fn parse(&mut self, text: &'a str, depth: usize) -> Option<Json> {
        if text.len() <= MAX_PARSED_BYTES || text.starts_with('"') {
            return Json::parse(text).ok();
        }
        if depth == 0 || !text.starts_with('{') {
            let placeholder = Uuid::new_v4().to_string();
            self.0.push((format!("\"{placeholder}\""), text));
            return Some(placeholder.into());
        }
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
        let parse =
            |(key, value): (String, &'a RawValue)| Some((key, self.parse(value.get(), depth - 1)?));
        members.into_iter().map(parse).collect::<Option<Object>>().map(Json::from)
    }

    /// `envelope` with the omitted values back in their places, signed by `key`.
    pub fn restore(self, envelope: Envelope, key: &PrivateKey) -> Envelope {
        if self.0.is_empty() {
            return envelope;
        }
        let mut payload = String::from_utf8_lossy(envelope.payload()).into_owned();
        for (placeholder, text) in self.0 {
            payload = payload.replacen(&placeholder, text, 1);
        }
        Envelope::sign_bytes(envelope.payload_type(), payload.into_bytes(), key)
    }
}

#[cfg(test)]
mod tests {
    use custody_evidence::object;

    use super::*;

    #[test]
    fn large_values_are_not_parsed_and_come_back_unchanged() {
        let many = Json::parse(format!("[{}\"\\ud800\"]", "[0],".repeat(200_000))).unwrap();
        let request = object! { "args": object! { "x": &many }, "argsDigest": "ab" };
        let predicate = object! { "request": request, "round": object! { "responses": many } };
        let (text, mut omitted) = (predicate.to_compact(), ShallowParser::default());
        let outline = omitted.parse(&text, 2).unwrap().into_object().unwrap();
        assert!(outline.to_compact().len() < 200 && outline["request"]["argsDigest"] == "ab");

        let key = PrivateKey::generate();
        let restored = omitted.restore(Envelope::sign("text/a", &outline, &key), &key);
        assert!(restored == Envelope::sign("text/a", &predicate, &key));
    }
}
