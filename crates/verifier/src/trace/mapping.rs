//! Explains how a run's journal maps onto the claims of a Trust Record.

use custody_evidence::json::Style;
use custody_evidence::trust::Trust;
use custody_evidence::{Json, Object, object};
use serde::Serialize;

use crate::chain::journal;
use crate::receipt;
use crate::run::Receipt;
use crate::{Input, Limits, Verdict};

/// Each claim, where it comes from, and how.
const CLAIMS: [[&str; 3]; 15] = [
    ["eat_profile", "constant", super::PROFILE],
    [
        "iat",
        "journal",
        "the last row's ts, rounded half to even; a receipt does not sign it, so no value is shown",
    ],
    [
        "subject",
        "receipt and journal",
        "spiffe://bernstein.run/run/<run_id>/exec/<last run_id in a row>",
    ],
    [
        "model",
        "journal",
        "the last model_provider, model_id and model_version, each found by itself",
    ],
    ["runtime", "constant", "software-only, with an all-zero measurement"],
    ["policy.bundle_hash", "journal", "SHA-256 of the last gate_config in RFC 8785 form"],
    ["policy.enforcement_mode", "constant", "enforce"],
    ["data_class", "journal", "the last data_class; confidential if there is none"],
    [
        "tool_transcript",
        "journal",
        "the count and digest of the tool_call rows, less their event, times and links",
    ],
    ["build_provenance", "producer", "SLSA level 0, with the digest of its installed files"],
    [
        "appraisal",
        "constant",
        "status none, at the time iat: the producer does not appraise itself",
    ],
    ["cnf.jwk", "producer", "its Ed25519 key, with the thumbprint as kid"],
    ["delegation", "caller", "the parent record's digest and a credential id; absent on a root"],
    ["references", "journal", "one produced-artifact entry for each artifact_produced row"],
    ["signature", "producer", "Ed25519 over the RFC 8785 form of all the rest"],
];

/// One claim of a Trust Record.
#[derive(Clone, Debug, Serialize)]
pub struct Claim {
    /// Its path in the record.
    pub claim: &'static str,
    /// Where its value comes from.
    pub source: &'static str,
    /// How it is derived.
    pub rule: &'static str,
    /// Its value for the given receipt, if the journal has one.
    pub value: Option<String>,
}

/// The mapping, with the values of a receipt if one was given.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The claims, in the order of a record.
    pub mapping: Vec<Claim>,
    /// The same as a table.
    pub markdown: String,
    /// The verdict on the receipt. The values can be trusted only if it is `valid`.
    pub verdict: Option<Verdict>,
    /// The receipt's digest.
    pub receipt_sha256: Option<String>,
}

/// Describes the mapping, with the values that `receipt` provides.
pub fn explain(receipt: Option<Input<'_>>, limits: &Limits) -> Report {
    let appraisal = receipt.map(|input| receipt::verify(input, &Trust::default(), limits));
    let is_read = appraisal.as_ref().is_some_and(|it| it.verdict != Verdict::Unverifiable);
    let parsed = receipt.filter(|_| is_read).and_then(|input| input.lenient(limits).ok());
    let value = |claim| value(claim, &parsed.as_ref()?.json);
    let mapping: Vec<_> = CLAIMS
        .map(|[claim, source, rule]| Claim { claim, source, rule, value: value(claim) })
        .into();
    Report {
        markdown: markdown(&mapping),
        mapping,
        verdict: appraisal.as_ref().map(|it| it.verdict),
        receipt_sha256: appraisal.map(|it| it.receipt_sha256),
    }
}

fn value(claim: &str, json: &Json) -> Option<String> {
    let receipt = Receipt::read(json).ok()?;
    let last = |key: &str| receipt.events.iter().rev().find_map(|row| row.get(key));
    let value: Json = match claim {
        "subject" => {
            let run = json["run_id"].as_str()?;
            let exec = last("run_id").and_then(Json::as_str).unwrap_or(run);
            format!("spiffe://bernstein.run/run/{run}/exec/{exec}").into()
        }
        "model" => object! { "provider": last("model_provider")?, "model_id": last("model_id")? }
            .with_some("version", last("model_version"))
            .into(),
        "policy.bundle_hash" => super::digest(last("gate_config")?).into(),
        "data_class" => last("data_class")?.clone(),
        "tool_transcript" => transcript(&receipt).into(),
        _ => return None,
    };
    Some(value.as_str().map_or_else(|| value.to_text(Style::JCS), str::to_owned))
}

fn transcript(receipt: &Receipt<'_>) -> Object {
    let payload = |row: &Object| {
        let mut row = row.clone();
        row.retain(|key, _| journal::is_payload(key) && key != "event");
        row
    };
    let calls: Json = receipt.rows_of("tool_call").map(payload).collect();
    object! { "hash": super::digest(&calls), "call_count": calls.items().len() }
}

fn markdown(mapping: &[Claim]) -> String {
    let row = |Claim { claim, source, rule, value }: &Claim| {
        let value = value.as_deref().unwrap_or_default();
        format!("| `{claim}` | {source} | {} | {} |\n", as_cell(rule), as_cell(value))
    };
    let heading = "| Claim | Source | Rule | Value |\n|---|---|---|---|\n".to_owned();
    heading + &mapping.iter().map(row).collect::<String>()
}

/// Keeps a receipt's text from becoming markup, or ending its cell.
fn as_cell(text: &str) -> String {
    let mut cell = String::new();
    for character in text.chars() {
        if "\\`*_[]<>|&!~".contains(character) {
            cell.push('\\');
        }
        cell.push(if character.is_control() { ' ' } else { character });
    }
    cell
}
