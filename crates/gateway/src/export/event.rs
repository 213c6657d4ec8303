//! What is exported of a receipt. It holds no argument, result or fact.

use custody_evidence::merkle::Inclusion;
use custody_evidence::receipt::Predicate;
use custody_evidence::receipt::field::{self, *};
use custody_evidence::{Json, Time};

/// An agent chooses some texts, and must not be able to fill the queues with them.
const MAX_TEXT_BYTES: usize = 1024;
const WITHHELD: &str = "(withheld under the capture rule)";

/// Each field: its name in Splunk, its name in a span if it is there, and its place in a receipt.
#[rustfmt::skip]
const COPIED: [(&str, Option<&str>, field::Field); 19] = [
    ("receipt_id", Some("receipt_id"), RECEIPT_ID.untyped()),
    ("issuer_kind", Some("issuer.kind"), ISSUER_KIND.untyped()),
    ("issuer_keyid", Some("issuer.keyid"), ISSUER_KEYID.untyped()),
    ("tool", Some("tool"), TOOL_NAME.untyped()),
    ("upstream", Some("upstream"), TOOL_UPSTREAM.untyped()),
    ("agent", Some("agent"), AGENT_ID.untyped()),
    ("agent_provenance", Some("agent.provenance"), AGENT_PROVENANCE.untyped()),
    ("principal", Some("principal"), PRINCIPAL_ID.untyped()),
    ("policy_decision", Some("policy.decision"), POLICY_DECISION.untyped()),
    ("policy_digest", Some("policy.digest"), POLICY_DIGEST.untyped()),
    ("policy_reasons", None, POLICY_REASONS.untyped()),
    ("reconciliation_lookup_tool", Some("reconciliation.lookup_tool"), RECONCILIATION_TOOL.untyped()),
    ("operation_status", Some("operation.status"), OPERATION_STATUS.untyped()),
    ("operation_original_receipt_id", Some("operation.original_receipt_id"), OPERATION_ORIGINAL_ID.untyped()),
    ("args_digest", None, ARGS_DIGEST.untyped()),
    ("authorization_leaf_index", Some("authorization.leaf_index"), AUTHORIZATION_LEAF_INDEX.untyped()),
    ("model", Some("model"), MODEL_ID.untyped()),
    ("session", Some("session"), SESSION_ID.untyped()),
    ("status", Some("execution.status"), EXECUTION_STATUS.untyped()),
];

/// One value of an event; null if the receipt has none.
pub struct Field {
    pub in_splunk: &'static str,
    pub in_span: Option<&'static str>,
    pub value: Json,
}

/// The summary of one receipt.
pub struct Event {
    pub fields: Vec<Field>,
    pub start: Time,
    pub end: Time,
    pub traceparent: Option<String>,
}

impl Event {
    pub fn new(receipt: Predicate<'_>, traceparent: Option<&str>) -> Self {
        let is_reconciliation = receipt.has(RECONCILIATION);
        let copied = COPIED.map(|(in_splunk, in_span, member)| {
            let value = match in_splunk {
                "status" if is_reconciliation => "reconciled".into(),
                // No policy is asked about a reconciliation.
                _ if is_reconciliation && member.path().starts_with(POLICY.path()) => Json::Null,
                _ => copy(receipt, member),
            };
            (in_splunk, in_span, value)
        });
        let reason = Some(copy(receipt, EXECUTION_REASON)).filter(|reason| !reason.is_null());
        let consumed = receipt.get(CONSUMED_FACT_IDS).map(|ids| ids.len() as u64);
        let derived = [
            ("reason", None, reason.unwrap_or_else(|| copy(receipt, EXECUTION_ERROR))),
            ("reconciliation", Some("reconciliation"), is_reconciliation.into()),
            ("consumed_count", Some("consumed.count"), consumed.into()),
        ];
        let fields = copied.into_iter().chain(derived);
        let end = Time::now();
        Self {
            fields: fields
                .map(|(in_splunk, in_span, value)| Field { in_splunk, in_span, value })
                .collect(),
            start: receipt.get(TIMESTAMP).unwrap_or(end),
            end,
            traceparent: traceparent.map(|text| shorten(text).to_owned()),
        }
    }

    /// Adds where the receipt was logged, and ends the event now.
    pub fn ended(mut self, logged: Option<&Inclusion>) -> Self {
        let field = |in_splunk, in_span, value: Option<u64>| Field {
            in_splunk,
            in_span: Some(in_span),
            value: value.into(),
        };
        self.fields.push(field("log_leaf_index", "log.leaf_index", logged.map(|at| at.leaf_index)));
        self.fields.push(field("log_tree_size", "log.tree_size", logged.map(|at| at.tree_size)));
        Self { end: Time::now(), ..self }
    }

    /// The bytes of its texts. The rest has the same size in every event.
    pub fn text_bytes(&self) -> usize {
        let values = self.fields.iter().flat_map(|it| it.value.items().iter().chain([&it.value]));
        values.filter_map(Json::as_str).chain(self.traceparent.as_deref()).map(str::len).sum()
    }

    /// The text of the field that Splunk knows as `name`.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|field| field.in_splunk == name)?.value.as_str()
    }
}

fn copy<T>(receipt: Predicate<'_>, member: field::Field<T>) -> Json {
    match receipt.find(member) {
        None => Json::Null,
        // A capture rule has put a commitment in the value's place.
        Some(value) if value.as_object().is_some() => WITHHELD.into(),
        Some(value) => value.as_str().map_or_else(|| value.clone(), |text| shorten(text).into()),
    }
}

fn shorten(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}
