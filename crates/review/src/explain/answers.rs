//! The ten answers.
//!
//! A case file stores them, and is checked by working them out again. So their wording for a receipt
//! that a released version could issue is part of that format.

use std::fmt;

use custody_evidence::receipt::{Bundle, Status};
use custody_evidence::{Json, Object};
use serde::{Deserialize, Serialize};

use super::account::plain;
use super::{Account, Checked, Ground};
use crate::beliefs::{Standing, describe, id_of};

/// The label of the answer that says whether the evidence verifies.
pub(super) const VERDICT: &str = "CAN I VERIFY IT";
const NO_LEDGER: &str = "unknown without a ledger";
/// The most characters of one value in an answer. The receipt has the rest.
const VALUE_CHARS: usize = 300;

/// A question about a call, and its answer. It displays as a line of `custody explain`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// The question, in capitals.
    pub label: String,
    /// The answer. It quotes the receipt, so treat it as untrusted text.
    pub text: String,
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<28} {}", self.label, self.text)
    }
}

fn clipped(text: String) -> String {
    if text.chars().count() > VALUE_CHARS { format!("{text:.VALUE_CHARS$}…") } else { text }
}

/// The parts that are not empty, with semicolons between them.
fn clauses(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ")
}

/// `lead` and the items, or nothing if there are none.
fn listed(lead: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<_> = items.into_iter().filter(|item| !item.is_empty()).map(clipped).collect();
    if items.is_empty() { String::new() } else { format!("{lead}{}", items.join(", ")) }
}

fn or(text: String, otherwise: &str) -> String {
    if text.is_empty() { otherwise.to_owned() } else { text }
}

impl Account<'_> {
    /// The ten answers.
    pub fn answers(&self) -> Vec<Answer> {
        let answers = [
            ("WHO", self.who()),
            ("WHO AUTHORIZED IT", self.authority()),
            ("WHAT WAS ALLOWED", self.allowed()),
            ("WHAT THE AGENT SAW", self.seen()),
            ("WHAT IT DID", self.deed()),
            ("WHY", self.why()),
            ("WHAT EVIDENCE", self.evidence()),
            (VERDICT, self.verdict()),
            ("DID ANYTHING DEPEND ON THIS", self.dependents()),
            ("WHAT NEEDS REVERSAL", self.reversal()),
        ];
        answers.map(|(label, text)| Answer { label: label.into(), text }).into()
    }

    /// `lead` and the value at `path`, or nothing if there is none.
    fn after(&self, lead: &str, path: &str) -> String {
        listed(lead, [self.text(path)])
    }

    fn list_at(&self, part: &str, name: &str) -> Vec<String> {
        match &self.predicate[part][name] {
            Json::Array(items) => items.iter().map(plain).collect(),
            _ => vec![self.text(&format!("{part}.{name}"))],
        }
    }

    fn who(&self) -> String {
        clauses([
            format!("{} ({})", self.text("agent.id"), self.text("agent.provenance")),
            self.after("caller: ", "caller.kind") + &self.after(" ", "caller.id"),
            self.after("claims to be the model ", "model.id"),
        ])
    }

    fn authority(&self) -> String {
        let principal = or(self.text("principal.id"), "nobody named");
        let (Some(root), Some(last)) = (self.links.first(), self.links.last()) else {
            return format!(
                "{principal} ({}), with no valid grant",
                self.text("principal.provenance")
            );
        };
        let delegators =
            self.links[..self.links.len() - 1].iter().map(|link| link.claims.agent.clone());
        let approvers =
            self.list_at("approval", "approverKeyids").into_iter().map(|id| format!("{id:.12}"));
        clauses([
            format!("{principal}, by a grant signed with key {:.12}", self.text("principal.keyid")),
            listed(
                "the cluster vouched for that, not the person, as AgentGrant ",
                root.claims.resource.clone(),
            ),
            listed("delegated through ", delegators),
            format!("valid from {} until {}", last.claims.issued_at, last.claims.expires_at),
            listed("approved with key ", approvers),
        ])
    }

    fn allowed(&self) -> String {
        let scopes = self.links.last().map(|link| link.claims.scopes.clone()).unwrap_or_default();
        let decision = match self.text("policy.decision").as_str() {
            "" => "no policy decided".to_owned(),
            decision => format!("policy {:.12} said {decision}", self.text("policy.policyDigest")),
        };
        let reasons = listed(" by ", self.list_at("policy", "reasons"));
        clauses([
            listed("scopes ", scopes),
            decision + &reasons,
            listed("errors: ", self.list_at("policy", "errors")),
        ])
    }

    fn seen(&self) -> String {
        let facts = self.predicate["facts"].as_object().into_iter().flat_map(Object::iter);
        let facts = facts.map(|(name, fact)| {
            format!("{name} from {} = {}", plain(&fact["tool"]), plain(&fact["value"]))
        });
        let consumed = &self.pack.consumed;
        let beliefs = consumed
            .facts
            .iter()
            .map(|fact| self.with_standing(fact))
            .chain(consumed.unknown.clone());
        let withheld = self
            .pack
            .consumed_withheld
            .then(|| "which beliefs it had been shown is withheld".to_owned());
        let parts =
            [listed("the gateway looked up ", facts), listed("it had been shown ", beliefs)];
        or(
            clauses(parts.into_iter().chain(withheld)),
            "no facts were looked up, and no beliefs shown",
        )
    }

    fn deed(&self) -> String {
        let (tool, args) = (self.text("tool.name"), clipped(self.text("request.args")));
        let call = match self.text("reconciliation.lookup.tool").as_str() {
            "" => format!("{tool} with {args}"),
            read => format!("the gateway settled a call of {tool} by reading {read} with {args}"),
        };
        clauses([
            format!("{call}: {}", self.text("execution.status")),
            self.after("reason: ", "execution.reason"),
            self.after("error: ", "execution.error"),
            self.after("outcome: ", "execution.outcome"),
            self.after("operation: ", "operation.status"),
        ])
    }

    /// Why the call ran or did not, in a few words.
    pub fn cause(&self) -> String {
        let named = self.list_at("policy", "rules").into_iter();
        let rules = or(listed("", named), &listed("", self.list_at("policy", "reasons")));
        let refusal = or(
            listed("", self.list_at("policy", "errors")),
            &listed("forbidden by ", [rules.clone()]),
        );
        let refusal = or(refusal, "no permit policy matched");
        let is_observed = self.predicate["policy"]["enforced"].as_bool() == Some(false);
        match (self.text("policy.decision").as_str(), self.status()) {
            _ if self.predicate.get("reconciliation").is_some() => rules,
            ("", _) => "no policy was asked".to_owned(),
            ("allow", Some(Status::Withheld)) => format!(
                "permitted by {rules}, but not sent{}",
                self.after(": ", "execution.reason")
            ),
            ("allow", _) => format!("permitted by {rules}"),
            _ if is_observed => {
                format!("observe mode let it through; it would have been denied: {refusal}")
            }
            _ => format!("denied: {refusal}"),
        }
    }

    fn why(&self) -> String {
        let explained = |ground: &Ground| {
            let text = ground.text.split_whitespace().collect::<Vec<_>>().join(" ");
            let values = ground.values.iter().map(|(path, value)| {
                format!("{path} = {}", super::account::without_commitments(value))
            });
            let verb = if ground.decided { "is" } else { "did not match:" };
            format!("{} {verb} `{text}`{}", ground.label, listed(" and read ", values))
        };
        let grounds =
            self.grounds.iter().filter(|_| self.predicate["policy"]["decision"] == "deny");
        clauses([self.cause()].into_iter().chain(grounds.map(explained)))
    }

    fn evidence(&self) -> String {
        let place = |bundle: &Bundle| {
            let signers = bundle
                .proof
                .tree_head
                .signatures()
                .iter()
                .map(|entry| format!("{:.12}", plain(&entry["keyid"])));
            let inclusion = &bundle.proof.inclusion;
            format!(
                "leaf {} of {}{}",
                inclusion.leaf_index,
                inclusion.tree_size,
                listed(", under a head signed with key ", signers)
            )
        };
        let upstream =
            match (self.text("execution.upstream.provider"), self.text("execution.upstream")) {
                (_, evidence) if evidence.is_empty() => String::new(),
                (provider, _) => format!("the upstream's own {}", or(provider, "signature")),
            };
        clauses([
            format!(
                "receipt {}, signed with key {:.12}",
                self.text("receiptId"),
                self.text("issuer.keyid")
            ),
            self.bundle().as_ref().map_or_else(|| "not in the log yet".to_owned(), place),
            self.after("authorized beforehand at leaf ", "authorization.inclusion.leafIndex"),
            upstream,
        ])
    }

    fn verdict(&self) -> String {
        match &self.checked {
            Checked::Unchecked => "not checked; give --trust or --issuer-key".to_owned(),
            Checked::Pending => "not yet: the receipt waits for the log".to_owned(),
            Checked::Report(report) if report.ok() => {
                format!("VERIFIED, {} checks", report.checks.len())
            }
            Checked::Report(report) => format!("NOT VERIFIED: {}", report.failing().join(", ")),
        }
    }

    fn with_standing(&self, fact: &Json) -> String {
        let standing = self.pack.status.get(id_of(fact)).map(|standing| format!(", {standing}"));
        describe(fact) + &standing.unwrap_or_default()
    }

    fn incomplete(&self) -> String {
        match self.pack.downstream.withheld.len() {
            0 => String::new(),
            calls => format!("INCOMPLETE: {calls} later call(s) withhold what they were shown"),
        }
    }

    fn dependents(&self) -> String {
        if !self.with_ledger {
            return NO_LEDGER.to_owned();
        }
        let downstream = &self.pack.downstream;
        let calls =
            downstream.receipts.iter().map(|call| format!("{} ({})", call.tool, call.receipt_id));
        clauses([
            or(
                listed("it wrote ", self.pack.written.iter().map(describe)),
                "no: it wrote no beliefs",
            ),
            listed("later calls were shown them: ", calls),
            listed("and wrote ", downstream.derived_facts.iter().map(describe)),
            self.incomplete(),
        ])
    }

    fn reversal(&self) -> String {
        if !self.with_ledger {
            return NO_LEDGER.to_owned();
        }
        let is_believed =
            |fact: &&Json| self.pack.status.get(id_of(fact)) == Some(&Standing::Believed);
        let believed = self
            .pack
            .written
            .iter()
            .filter(is_believed)
            .chain(&self.pack.downstream.still_believed);
        clauses([
            or(
                listed("still believed: ", believed.map(describe)),
                "no belief that rests on it still stands",
            ),
            self.incomplete(),
        ])
    }
}
