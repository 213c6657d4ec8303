//! The list of checks that were run on a piece of evidence, with their results.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::capture::{Opened, Path};
use crate::grant::Grant;
use crate::head::TreeHead;
use crate::receipt::{self, Predicate};
use crate::{Digest, Json, Object};

/// One check and its verdict. It displays as a line of a report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    /// What was checked.
    pub name: Cow<'static, str>,
    /// Whether it holds.
    pub ok: bool,
    /// What was found. It may quote the evidence, so treat it as untrusted text.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub detail: Cow<'static, str>,
}

/// The checks that were run on one piece of evidence, and what they established.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The checks, in order.
    pub checks: Vec<Check>,
    /// The statement as it was signed; null unless a trusted issuer signed one of the right type.
    pub statement: Json,
    /// The grant, if its chain is valid.
    pub grant: Option<Arc<Grant>>,
    /// The tree head, if a trusted key signed it.
    pub head: Option<TreeHead>,
    /// The hash of the statement's leaf, if its proof was checked.
    pub leaf: Option<Digest>,
    /// The paths whose values are still withheld.
    pub hidden: Vec<Path>,
    restored: Option<Object>,
}

impl Report {
    /// Whether checks were run and none failed.
    pub fn ok(&self) -> bool {
        !self.checks.is_empty() && self.checks.iter().all(|check| check.ok)
    }

    /// The names of the checks that failed.
    pub fn failing(&self) -> Vec<&str> {
        self.checks.iter().filter(|check| !check.ok).map(|check| &*check.name).collect()
    }

    /// The statement's predicate, with the values that a key or a disclosure restored.
    pub fn predicate(&self) -> Option<Predicate<'_>> {
        self.restored
            .as_ref()
            .or(receipt::predicate_json(&self.statement).as_object())
            .map(Predicate)
    }

    /// Records a check, and returns `ok`.
    pub fn add(
        &mut self,
        name: impl Into<Cow<'static, str>>,
        ok: bool,
        detail: impl Into<Cow<'static, str>>,
    ) -> bool {
        self.checks.push(Check { name: name.into(), ok, detail: detail.into() });
        ok
    }

    /// Records a check that needs explaining only when it fails, and returns `ok`.
    pub fn require(&mut self, name: &'static str, ok: bool, otherwise: &'static str) -> bool {
        self.add(name, ok, if ok { "" } else { otherwise })
    }

    /// Records a check that passes if `result` has a value, and returns that.
    pub fn passes<T>(&mut self, name: &'static str, result: Result<T, impl Display>) -> Option<T> {
        let detail = result.as_ref().err().map(ToString::to_string);
        self.add(name, detail.is_none(), detail.unwrap_or_default());
        result.ok()
    }

    /// Records a check that passes if there is a `signer`, who was trusted in `role`.
    pub(super) fn signed(
        &mut self,
        name: &'static str,
        role: &str,
        signer: Option<&Digest>,
    ) -> bool {
        match signer {
            Some(id) => self.add(name, true, format!("signed by the {role} key {}", id.short())),
            None => self.add(
                name,
                false,
                format!("no {role} key that is trusted for its time signed it"),
            ),
        }
    }

    pub(super) fn set_opened(&mut self, opened: Opened<'_>) {
        self.hidden = opened.hidden(&[]).cloned().collect();
        if let Cow::Owned(restored) = opened.predicate {
            self.restored = Some(restored);
        }
    }
}

impl Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}  {}", if self.ok { "PASS" } else { "FAIL" }, self.name)?;
        if self.detail.is_empty() { Ok(()) } else { write!(f, "  ({})", self.detail) }
    }
}
