//! The fixed list of what a private receipt shows: what the gateway, the grant or the config wrote.
//! A field that is not named here is withheld, so one that is added later starts private.

/// What becomes of a field.
#[derive(Clone, Copy)]
pub(super) enum Treatment {
    /// It stays as it is.
    Clear,
    /// A step of its own has dealt with it.
    Handled,
    /// It is withheld unless it is null or an empty list.
    UnlessEmpty,
    /// These members are treated so, and each other one is withheld.
    Fields(Layout),
}

pub(super) type Layout = &'static [(&'static str, Treatment)];

use Treatment::{Clear, Fields, Handled, UnlessEmpty};

const PROVENANCE: (&str, Treatment) = ("provenance", Clear);

pub(super) const PREDICATE: Layout = &[
    ("receiptId", Clear),
    ("timestamp", Clear),
    ("issuer", Fields(&[("kind", Clear), ("keyid", Clear), ("version", Clear), ("strict", Clear)])),
    ("principal", Fields(&[("id", Clear), ("keyid", Clear), PROVENANCE])),
    ("agent", Fields(&[("id", Clear), PROVENANCE])),
    ("caller", Fields(&[("kind", Clear), ("id", Clear), PROVENANCE])),
    ("delegation", Fields(&[("envelope", Clear), PROVENANCE])),
    ("session", Fields(&[("id", UnlessEmpty), ("toolUseId", UnlessEmpty), PROVENANCE])),
    ("model", Fields(&[("id", UnlessEmpty), PROVENANCE])),
    ("round", Fields(&[("previousReceiptId", Clear), PROVENANCE])),
    ("tool", Fields(TOOL)),
    ("request", Fields(&[("args", Handled), ("argsDigest", Clear), PROVENANCE])),
    ("facts", Handled),
    ("consumed", Fields(&[("factIds", UnlessEmpty), PROVENANCE])),
    ("policy", Fields(POLICY)),
    ("approval", Fields(APPROVAL)),
    ("operation", Handled),
    ("authorization", Clear),
    ("reconciliation", Fields(&[("original", Clear), ("lookup", Clear)])),
    ("execution", Fields(EXECUTION)),
    ("capture", Clear),
];

const TOOL: Layout =
    &[("name", Clear), ("upstream", Clear), ("definitionDigest", Clear), PROVENANCE];

pub(super) const FACT: Layout = &[
    ("tool", Clear),
    ("args", Handled),
    ("value", Handled),
    ("resultDigest", Handled),
    PROVENANCE,
];

const POLICY: Layout = &[
    ("decision", Clear),
    ("reasons", Clear),
    ("rules", Clear),
    ("errors", UnlessEmpty),
    ("policyDigest", Clear),
    ("enforced", Clear),
    ("candidate", Fields(&[("decision", Clear), ("reasons", Clear), ("policyDigest", Clear)])),
    PROVENANCE,
];

const APPROVAL: Layout = &[
    ("envelope", Handled),
    ("requiredApprovers", Clear),
    ("fields", Clear),
    ("status", Clear),
    ("approverKeyids", Clear),
    ("checkedAt", Clear),
    ("consumedAt", Clear),
    PROVENANCE,
];

const EXECUTION: Layout = &[
    ("status", Clear),
    ("outcome", Clear),
    ("result", Handled),
    ("resultDigest", Clear),
    ("upstream", Handled),
    PROVENANCE,
];

/// An operation's other members, its id among them, are withheld together.
pub(super) const OPERATION: &[&str] =
    &["idempotencyKey", "status", "originalReceiptId", "budget", "lookupDigest", "provenance"];
