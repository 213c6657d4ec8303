//! Finds the gateway's own credentials in a request. Whoever read one in a receipt could call tools.
//!
//! The caller's credential is known, and is found in any spelling. Of anybody else's the gateway has
//! at most a hash, so those are recognised by their form.

use custody_evidence::grant::{Credential, SECRET_FIELD};
use custody_evidence::{Digest, Json, Object, Secret};
use custody_protocol::Call;
use custody_protocol::secrets::{MASK, Matcher, long_runs};

use super::{Caller, CredentialVerifier};
use crate::active_config::ActiveConfig;

/// A token is this many hex digits, and no other credential is shorter.
const TOKEN_LENGTH: usize = 64;
/// Anything longer would not fit into a request's header.
const MAX_CREDENTIAL_BYTES: usize = 64 << 10;
/// Masking takes a pass for each credential. A value with more of them is masked whole.
const MAX_MASKED: usize = 16;
/// How a JSON object begins in base64, compact or pretty.
const OBJECT_STARTS: [&str; 3] = ["eyJ", "ewo", "ew0"];

/// Masks the credentials in the parts of one caller's request.
pub struct CredentialScanner<'a> {
    pub verifier: &'a CredentialVerifier,
    pub config: &'a ActiveConfig,
    pub caller: &'a Caller,
}

impl CredentialScanner<'_> {
    /// Masks every part of `call` that the agent chose, and says whether any held a credential.
    pub fn mask_call(&self, call: &mut Call) -> bool {
        let objects = [&mut call.arguments, &mut call.meta].into_iter().chain(&mut call.relay.task);
        let responses = call.relay.round.responses.as_mut().and_then(Json::as_object_mut);
        let objects = objects.chain(responses).map(|object| self.mask_object(object));
        let names = call
            .session
            .iter_mut()
            .chain([&mut call.name])
            .map(|name| self.masked(name).map(|masked| *name = masked.into()).is_some());
        objects.chain(names).filter(|found| *found).count() > 0
    }

    /// Masks the keys and values of `object`, and says whether any held a credential.
    pub fn mask_object(&self, object: &mut Object) -> bool {
        let mut found = Vec::new();
        self.find_in_object(object, &mut found);
        if found.len() > MAX_MASKED {
            *object = Object::new().with(MASK, MASK);
            return true;
        }
        self.matcher(&found).mask_object(object)
    }

    fn masked(&self, name: &str) -> Option<String> {
        let (mut found, mut text) = (Vec::new(), name.to_owned());
        self.find_in_text(name, &mut found);
        self.matcher(&found).mask_text(&mut text).then_some(text)
    }

    fn matcher(&self, found: &[Secret]) -> Matcher {
        Matcher::new(found).and(&self.caller.secrets)
    }

    fn find_in_object(&self, object: &Object, found: &mut Vec<Secret>) {
        for (key, value) in object.iter() {
            self.find_in_text(key, found);
            self.find_in_json(value, found);
        }
        let in_grant_file = object[SECRET_FIELD].as_str().into_iter().flat_map(tokens);
        note(in_grant_file.map(Secret::new), found);
    }

    fn find_in_json(&self, json: &Json, found: &mut Vec<Secret>) {
        match json {
            Json::String(text) => self.find_in_text(text, found),
            Json::IllFormedString(units) => {
                self.find_in_text(&String::from_utf16_lossy(units), found)
            }
            Json::Array(items) => items.iter().for_each(|item| self.find_in_json(item, found)),
            Json::Object(object) => self.find_in_object(object, found),
            Json::Null | Json::Bool(_) | Json::Number(_) => {}
        }
    }

    fn find_in_text(&self, text: &str, found: &mut Vec<Secret>) {
        if text.len() < TOKEN_LENGTH {
            return;
        }
        for word in runs(text, |byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
            note(tokens(word).filter(|token| self.is_token(token)).map(Secret::new), found);
            note(self.encoded_credential(word), found);
        }
        let after_label = text.split(SECRET_FIELD).skip(1);
        let nearby = after_label.map(|rest| &rest[..rest.floor_char_boundary(2 * TOKEN_LENGTH)]);
        note(nearby.flat_map(tokens).map(Secret::new), found);
    }

    /// Whether a grant that the gateway has met is bound to `token`.
    fn is_token(&self, token: &str) -> bool {
        let hash = Digest::of(token);
        !self.config.snapshot.grants.of_token(hash).is_empty()
            || self.verifier.has_seen_secret(hash)
            || self.caller.grants.iter().any(|grant| grant.token_hashes().any(|own| own == hash))
    }

    /// The JWT for this gateway in `word`, or the secret of the grant file in it.
    fn encoded_credential(&self, word: &str) -> Option<Secret> {
        if word.len() > MAX_CREDENTIAL_BYTES {
            return None;
        }
        let start = OBJECT_STARTS.iter().filter_map(|start| word.find(start)).min()?;
        let word = &word[start..];
        let jwt = word.match_indices('.').nth(2).map_or(word, |(end, _)| &word[..end]);
        if self.config.authenticators().any(|issuer| issuer.is_addressed_by(jwt)) {
            return Some(Secret::new(jwt));
        }
        Credential::from_header(word.split('.').next()?).ok()?.secret
    }
}

/// Adds `secrets` to those `found`, until there are too many to mask one by one.
fn note(secrets: impl IntoIterator<Item = Secret>, found: &mut Vec<Secret>) {
    for secret in secrets {
        if found.len() <= MAX_MASKED && !found.contains(&secret) {
            found.push(secret);
        }
    }
}

/// What could be a token in `text`. An escape such as `%3D` may put more digits at one end of it.
fn tokens(text: &str) -> impl Iterator<Item = &str> {
    runs(text, |byte| byte.is_ascii_hexdigit()).flat_map(|run| {
        let last = (run.len() > TOKEN_LENGTH).then(|| &run[run.len() - TOKEN_LENGTH..]);
        [&run[..TOKEN_LENGTH]].into_iter().chain(last)
    })
}

/// The runs of such ASCII characters that are as long as a token.
fn runs(text: &str, belongs: impl Fn(u8) -> bool) -> impl Iterator<Item = &str> {
    long_runs(text.as_bytes(), TOKEN_LENGTH, belongs).map(|run| &text[run])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_found_beside_escapes_and_other_scripts_but_not_in_shorter_runs() {
        let token = "0123456789abcdef".repeat(4);
        for text in [
            token.clone(),
            format!("é{token}é"),
            format!("a b key%3D{token}&c"),
            format!("{token}ab"),
        ] {
            assert!(tokens(&text).any(|found| found == token), "{text}");
        }
        assert_eq!(tokens(&format!("{} {}", &token[1..], &token[1..])).count(), 0);
    }
}
