//! Changes one value in a bundle, and signs it again as a dishonest gateway or log could.

use custody_evidence::receipt::Bundle;
use custody_evidence::{Envelope, Json, PrivateKey};

use crate::{World, json};

/// A change to a bundle. Paths have dots between their keys; values are JSON text, or empty to remove.
#[derive(Clone, Copy, Debug)]
pub enum Edit<'a> {
    /// Changes the file, and signs nothing again.
    File(&'a str, &'a str),
    /// Changes the statement, which a dishonest gateway then signs and logs.
    Statement(&'a str, &'a str),
    /// Like `Statement`, with a path that starts at the predicate.
    Predicate(&'a str, &'a str),
    /// Applies another edit to the bundle that the predicate embeds at this path.
    Within(&'a str, &'a Edit<'a>),
    /// Changes the tree head, which a dishonest log then signs.
    Head(&'a str, &'a str),
}

impl World {
    /// `bundle` after `edit`.
    pub fn edited(&mut self, bundle: &Json, edit: &Edit<'_>) -> Json {
        match *edit {
            Edit::File(path, value) => set(bundle.clone(), path, value),
            Edit::Statement(path, value) => {
                self.append(signed_again(&bundle["envelope"], path, value, &self.gateway)).to_json()
            }
            Edit::Predicate(path, value) => {
                self.edited(bundle, &Edit::Statement(&format!("predicate.{path}"), value))
            }
            Edit::Within(path, inner) => {
                let statement =
                    Bundle::from_json(bundle).ok().and_then(|b| b.envelope.payload_json().ok());
                let statement = statement.expect("the bundle holds a statement");
                let embedded =
                    statement["predicate"].at(path.split('.')).expect("a bundle is embedded there");
                let changed = self.edited(embedded, inner).to_compact();
                self.edited(bundle, &Edit::Predicate(path, &changed))
            }
            Edit::Head(path, value) => {
                let head = signed_again(&bundle["treeHead"], path, value, &self.log);
                set(bundle.clone(), "treeHead", &head.to_json().to_compact())
            }
        }
    }
}

fn signed_again(envelope: &Json, path: &str, value: &str, key: &PrivateKey) -> Envelope {
    let envelope = Envelope::from_json(envelope.clone()).expect("this is an envelope");
    let payload = set(envelope.payload_json().expect("its payload is JSON"), path, value);
    Envelope::sign_bytes(envelope.payload_type(), payload.to_exact().into_bytes(), key)
}

fn set(mut root: Json, path: &str, value: &str) -> Json {
    let mut keys: Vec<_> = path.split('.').collect();
    let last = keys.pop().unwrap_or_default();
    let parent = root
        .at_mut(keys)
        .and_then(Json::as_object_mut)
        .unwrap_or_else(|| panic!("{path} has no parent"));
    match value {
        "" => _ = parent.remove(last),
        _ => parent.insert(last, json(value)),
    }
    root
}
