//! The ten answers that `custody explain` gives about a call.
//!
//! A case file stores them, and is checked by computing them again. Their wording is therefore part
//! of that format, for every receipt that a released version could issue.

use std::fmt;

use custody_evidence::Json;
use custody_evidence::receipt::field::*;
use custody_evidence::receipt::{Bundle, Decision, Status};
use serde::{Deserialize, Serialize};

use super::explanation::display_text;
use super::{Explanation, RelevantRule, VerifyState};
use crate::ledger::{FactStatus, describe, id_of};

/// The label of the answer that says whether the evidence verifies.
pub(super) const VERDICT: &str = "CAN I VERIFY IT";
const NO_LEDGER: &str = "unknown without a ledger";
/// The most characters of one value in an answer. The receipt has the rest.
const MAX_VALUE_CHARS: usize = 300;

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

fn truncate(text: String) -> String {
    if text.chars().count() > MAX_VALUE_CHARS {
        format!("{text:.MAX_VALUE_CHARS$}…")
    } else {
        text
    }
}

/// The parts that are not empty, with semicolons between them.
fn clauses(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ")
}

/// `lead` and the items, or nothing if there are none.
fn listed(lead: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<_> = items.into_iter().filter(|item| !item.is_empty()).map(truncate).collect();
    if items.is_empty() { String::new() } else { format!("{lead}{}", items.join(", ")) }
}

fn or(text: String, otherwise: &str) -> String {
    if text.is_empty() { otherwise.to_owned() } else { text }
}

impl Explanation<'_> {
    /// The ten answers.
    pub fn answers(&self) -> Vec<Answer> {
        let answers = [
            ("WHO", self.who()),
            ("WHO AUTHORIZED IT", self.authority()),
            ("WHAT WAS ALLOWED", self.allowed()),
            ("WHAT THE AGENT SAW", self.seen()),
            ("WHAT IT DID", self.action()),
            ("WHY", self.why()),
            ("WHAT EVIDENCE", self.evidence()),
            (VERDICT, self.verdict()),
            ("DID ANYTHING DEPEND ON THIS", self.dependents()),
            ("WHAT NEEDS REVERSAL", self.reversal()),
        ];
        answers.map(|(label, text)| Answer { label: label.into(), text }).into()
    }

    /// `lead` and the value of `member`, or nothing if there is none.
    fn labelled<T>(&self, lead: &str, member: Field<T>) -> String {
        listed(lead, [self.text(member)])
    }

    /// The items of a list, or the word that stands for it if it is withheld.
    fn list_at(&self, list: Field<&[Json]>) -> Vec<String> {
        let items = self.predicate().json(list).as_array();
        items
            .map_or_else(|| vec![self.text(list)], |items| items.iter().map(display_text).collect())
    }

    fn who(&self) -> String {
        clauses([
            format!("{} ({})", self.text(AGENT_ID), self.text(AGENT_PROVENANCE)),
            self.labelled("caller: ", CALLER_KIND) + &self.labelled(" ", CALLER_ID),
            self.labelled("claims to be the model ", MODEL_ID),
        ])
    }

    fn authority(&self) -> String {
        let principal = or(self.text(PRINCIPAL_ID), "nobody named");
        let (Some(root), Some(last)) = (self.links.first(), self.links.last()) else {
            let provenance = self.text(PRINCIPAL_PROVENANCE);
            return format!("{principal} ({provenance}), with no valid grant");
        };
        let delegators =
            self.links[..self.links.len() - 1].iter().map(|link| link.claims.agent.clone());
        let approvers = self.list_at(APPROVAL_KEYIDS).into_iter().map(|id| format!("{id:.12}"));
        clauses([
            format!("{principal}, by a grant signed with key {:.12}", self.text(PRINCIPAL_KEYID)),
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
        let decision = match self.text(POLICY_DECISION).as_str() {
            "" => "no policy decided".to_owned(),
            decision => format!("policy {:.12} said {decision}", self.text(POLICY_DIGEST)),
        };
        let reasons = listed(" by ", self.list_at(POLICY_REASONS));
        clauses([
            listed("scopes ", scopes),
            decision + &reasons,
            listed("errors: ", self.list_at(POLICY_ERRORS)),
        ])
    }

    fn seen(&self) -> String {
        let facts = self.predicate().facts().map(|(name, fact)| {
            format!(
                "{name} from {} = {}",
                display_text(fact.json(FACT_TOOL)),
                display_text(fact.json(FACT_VALUE))
            )
        });
        let consumed = &self.pack.consumed;
        let known = consumed.facts.iter().map(|fact| self.with_status(fact));
        let withheld = if self.pack.consumed_withheld {
            "which beliefs it had been shown is withheld"
        } else {
            ""
        };
        let text = clauses([
            listed("the gateway looked up ", facts),
            listed("it had been shown ", known.chain(consumed.unknown.clone())),
            withheld.to_owned(),
        ]);
        or(text, "no facts were looked up, and no beliefs shown")
    }

    fn action(&self) -> String {
        let (tool, args) =
            (self.text(TOOL_NAME), truncate(self.text(self.predicate().sent_args())));
        let call = match self.text(RECONCILIATION_TOOL).as_str() {
            "" if self.predicate().has(TASK) => {
                format!("the task that {tool} began in receipt {}", self.text(ROUND_PREVIOUS_ID))
            }
            "" => format!("{tool} with {args}"),
            read => format!("the gateway settled a call of {tool} by reading {read} with {args}"),
        };
        clauses([
            format!("{call}: {}", self.text(EXECUTION_STATUS)),
            self.labelled("reason: ", EXECUTION_REASON),
            self.labelled("error: ", EXECUTION_ERROR),
            self.labelled("outcome: ", EXECUTION_OUTCOME),
            self.labelled("operation: ", OPERATION_STATUS),
            self.labelled("redacted: ", EXECUTION_REDACTED),
        ])
    }

    /// Why the call ran or did not, in a few words.
    pub fn cause(&self) -> String {
        let named = self.list_at(POLICY_RULES).into_iter();
        let rules = or(listed("", named), &listed("", self.list_at(POLICY_REASONS)));
        let forbidden = or(listed("forbidden by ", [rules.clone()]), "no permit policy matched");
        let refusal = or(listed("", self.list_at(POLICY_ERRORS)), &forbidden);
        let is_observed = self.predicate().get(POLICY_ENFORCED) == Some(false);
        match (self.text(POLICY_DECISION).as_str(), self.predicate().get(EXECUTION_STATUS)) {
            _ if self.predicate().has(RECONCILIATION) => rules,
            ("", _) => "no policy was asked".to_owned(),
            ("allow", Some(Status::Withheld)) => format!(
                "permitted by {rules}, but not sent{}",
                self.labelled(": ", EXECUTION_REASON)
            ),
            ("allow", _) => format!("permitted by {rules}"),
            _ if is_observed => {
                format!("observe mode let it through; it would have been denied: {refusal}")
            }
            _ => format!("denied: {refusal}"),
        }
    }

    fn why(&self) -> String {
        let explained = |relevant: &RelevantRule| {
            let text = relevant.text.split_whitespace().collect::<Vec<_>>().join(" ");
            let values = relevant.values.iter().map(|(path, value)| {
                format!("{path} = {}", super::explanation::without_commitments(value))
            });
            let verb = if relevant.decided { "is" } else { "did not match:" };
            format!("{} {verb} `{text}`{}", relevant.label, listed(" and read ", values))
        };
        let is_denied = self.predicate().get(POLICY_DECISION) == Some(Decision::Deny);
        let relevant_rules = self.relevant_rules.iter().filter(|_| is_denied);
        clauses(
            [self.cause()].into_iter().chain(relevant_rules.map(explained)).chain(self.history()),
        )
    }

    /// What the rules have read of the caller's earlier calls.
    fn history(&self) -> [String; 3] {
        let predicate = self.predicate();
        let label = |(name, source): (_, &Json)| {
            let [tool, time, receipt] =
                ["tool", "time", "receiptId"].map(|key| display_text(&source[key]));
            format!("{tool} at {time} brought in {name} content (receipt {receipt})")
        };
        let is_held =
            predicate.has(APPROVAL) && predicate.get(EXECUTION_STATUS) == Some(Status::Withheld);
        let lead = if is_held { "it was held, because " } else { "earlier, " };
        let counters = predicate.json(CONTEXT_HISTORY)["counters"].members();
        let unknown =
            predicate.json(NOT_IN_VALUES).members().filter(|(_, it)| !it.items().is_empty());
        [
            listed(lead, predicate.json(LABEL_SOURCES).members().map(label)),
            listed(
                "the counters stood at ",
                counters.map(|(name, it)| format!("{name} = {}", display_text(it))),
            ),
            listed(
                "not remembered in ",
                unknown.map(|(name, it)| format!("{name}: {}", display_text(it))),
            ),
        ]
    }

    fn evidence(&self) -> String {
        let place = |Bundle { proof, .. }| {
            let keyids =
                proof.tree_head.signatures().iter().map(|entry| display_text(&entry["keyid"]));
            let signers =
                listed(", under a head signed with key ", keyids.map(|id| format!("{id:.12}")));
            format!("leaf {} of {}{signers}", proof.inclusion.leaf_index, proof.inclusion.tree_size)
        };
        let upstream = match self.text(UPSTREAM_EVIDENCE).as_str() {
            "" => String::new(),
            _ => format!("the upstream's own {}", or(self.text(UPSTREAM_PROVIDER), "signature")),
        };
        let (id, keyid) = (self.text(RECEIPT_ID), self.text(ISSUER_KEYID));
        clauses([
            format!("receipt {id}, signed with key {keyid:.12}"),
            Bundle::from_json(&self.pack.receipt).map_or("not in the log yet".into(), place),
            self.labelled("authorized beforehand at leaf ", AUTHORIZATION_LEAF_INDEX),
            upstream,
        ])
    }

    fn verdict(&self) -> String {
        match &self.checked {
            VerifyState::Unchecked => "not checked; give --trust or --issuer-key".to_owned(),
            VerifyState::Pending => "not yet: the receipt waits for the log".to_owned(),
            VerifyState::Report(report) if report.ok() => {
                format!("VERIFIED, {} checks", report.checks.len())
            }
            VerifyState::Report(report) => format!("NOT VERIFIED: {}", report.failing().join(", ")),
        }
    }

    fn with_status(&self, fact: &Json) -> String {
        let status = self.pack.status.get(id_of(fact)).map(|status| format!(", {status}"));
        describe(fact) + &status.unwrap_or_default()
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
        let written = listed("it wrote ", self.pack.written.iter().map(describe));
        clauses([
            or(written, "no: it wrote no beliefs"),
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
            |fact: &&Json| self.pack.status.get(id_of(fact)) == Some(&FactStatus::Believed);
        let written = self.pack.written.iter().filter(is_believed);
        let believed = written.chain(&self.pack.downstream.still_believed).map(describe);
        let believed = listed("still believed: ", believed);
        clauses([or(believed, "no belief that rests on it still stands"), self.incomplete()])
    }
}
