//! The parts of a receipt that other receipts repeat.

use std::sync::{Arc, OnceLock};

use custody_evidence::Digest;
use custody_evidence::encoding::base64;
use custody_evidence::receipt::Predicate;
use custody_evidence::receipt::field::{self, Field};

use super::TextId;

/// The texts that a call's evidence shares with that of other calls, and that the store keeps once.
///
/// They only help the compression, so evidence reads back the same whatever they are. They are never
/// pruned, so they hold nothing of the call itself. The grant is kept as a statement anyway.
#[derive(Clone, Debug, Default)]
pub struct SharedTexts(Option<Arc<Texts>>);

#[derive(Debug)]
struct Texts {
    texts: Vec<String>,
    /// These are computed on the store's thread, when they are first needed.
    ids: OnceLock<Vec<TextId>>,
}

impl SharedTexts {
    /// The texts of a call's `predicate`: one for its gateway, policy and tool, and one for its grant.
    pub fn of(predicate: Predicate<'_>) -> Self {
        let mut setting = String::with_capacity(512);
        push(&mut setting, predicate, field::ISSUER);
        push(&mut setting, predicate, field::POLICY_DIGEST);
        // Only a tool that an upstream offers has a digest. Any other name is the sender's choice.
        if predicate.has(field::TOOL_DIGEST) {
            push(&mut setting, predicate, field::TOOL);
        }
        let mut grant = String::with_capacity(2048);
        for part in [field::AGENT, field::PRINCIPAL, field::DELEGATION] {
            push(&mut grant, predicate, part);
        }
        let mut texts = vec![setting, grant];
        // An embedded authorization holds the grant again in base64, at any of three alignments.
        if predicate.has(field::AUTHORIZATION) {
            texts.push((0..3).map(|skipped| base64(&texts[1].as_bytes()[skipped..])).collect());
        }
        Self::new(texts)
    }

    pub(super) fn new(texts: Vec<String>) -> Self {
        Self(Some(Arc::new(Texts { texts, ids: OnceLock::new() })))
    }

    /// How many bytes the text of the grant has.
    pub(crate) fn grant_size(&self) -> usize {
        self.texts().get(1).map_or(0, String::len)
    }

    pub(crate) fn has_same_grant(&self, other: &Self) -> bool {
        self.ids().get(1) == other.ids().get(1)
    }

    pub(super) fn texts(&self) -> &[String] {
        self.0.as_ref().map_or(&[], |shared| &shared.texts)
    }

    pub(super) fn ids(&self) -> &[TextId] {
        let id = |text: &String| Digest::of(text).0.as_chunks().0[0];
        self.0.as_ref().map_or(&[], |it| it.ids.get_or_init(|| it.texts.iter().map(id).collect()))
    }
}

impl PartialEq for SharedTexts {
    fn eq(&self, other: &Self) -> bool {
        self.texts() == other.texts()
    }
}

/// Writes a member as a statement has it.
fn push<T: Copy>(text: &mut String, predicate: Predicate<'_>, field: Field<T>) {
    text.extend([",\"", field.key(), "\":", &predicate.json(field).to_exact()]);
}
