//! Case files, which hold one call's evidence, and their verification.

use custody_evidence::receipt::field;
use custody_evidence::trust::{Role, Trust};
use custody_evidence::verify::{Check, Report, Verifier};
use custody_evidence::{Json, Time};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::answers::VERDICT;
use super::pack::VERSION;
use super::{Answer, Explanation, Pack, VerifyState, consistency};

/// One call's evidence in one file. It holds public keys only, and nothing that capture withholds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Case {
    version: String,
    /// When it was made.
    pub generated_at: Option<Time>,
    /// The call.
    pub receipt_id: Uuid,
    /// Whether the pack was gathered with a ledger.
    pub with_ledger: bool,
    /// The evidence.
    pub pack: Pack,
    /// The keys that its maker trusted.
    pub keys: Trust,
    /// The ten answers under those keys.
    pub explanation: Vec<Answer>,
    /// What its maker found.
    pub verification: Verification,
}

/// The checks on a case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verification {
    /// Whether all passed.
    pub ok: bool,
    /// Whether every cited receipt is there, and no later call withholds what it was shown.
    pub complete: bool,
    /// Whose keys were used: `bundled`, `independent` or `none`.
    pub trust: String,
    /// The checks.
    pub checks: Vec<Check>,
}

/// The result of checking a case file.
#[derive(Debug, Serialize)]
pub struct CaseCheck {
    /// The checks.
    #[serde(flatten)]
    pub verification: Verification,
    /// The ten answers, rebuilt from the signed receipt. Trust these, and not the file's.
    pub answers: Vec<Answer>,
}

impl Case {
    /// The case of `pack`, under `keys`.
    pub fn new(pack: Pack, with_ledger: bool, keys: Trust) -> Self {
        // The answers must be those of the pack as its reader will find it, with numbers respelled.
        let pack = Json::encode(&pack).decode().unwrap_or(pack);
        let CaseCheck { verification, answers } =
            CaseCheck::of(&pack, with_ledger, &keys, "bundled", Report::default());
        Self {
            version: VERSION.into(),
            generated_at: pack.generated_at,
            receipt_id: pack.receipt_id,
            with_ledger,
            pack,
            keys,
            explanation: answers,
            verification,
        }
    }

    /// Explains the pack under the bundled keys, as a verifier would that runs only the checks that
    /// it `knows`. A later version may run more checks than the one that made the case. Any that
    /// fails is kept.
    pub(crate) fn explain(&self, mut knows: impl FnMut(&Check) -> bool) -> Explanation<'_> {
        let mut checked = VerifyState::of(&self.pack.receipt, &Verifier::new(self.keys.clone()));
        if let VerifyState::Report(report) = &mut checked {
            report.checks.retain(|check| !check.ok || knows(check));
        }
        Explanation::new(&self.pack, self.with_ledger, checked)
    }

    /// The case that an honest maker would have written for the same pack and keys.
    fn rebuilt(&self) -> Self {
        let verdict = self.explanation.iter().find(|answer| answer.label == VERDICT);
        let count = verdict.and_then(|it| it.text.split(' ').find_map(|word| word.parse().ok()));
        let mut counted = 0..count.unwrap_or(usize::MAX);
        let mut case = Self::new(self.pack.clone(), self.with_ledger, self.keys.clone());
        if case.verification.ok {
            case.explanation = self.explain(|_| counted.next().is_some()).answers();
        }
        case
    }

    /// The text of the JSON form.
    pub fn to_json(&self) -> String {
        Json::encode(self).to_pretty()
    }

    /// Reads the JSON form, and records whether it is one.
    pub(crate) fn parse(text: &str, report: &mut Report) -> Option<Self> {
        let json = Json::parse(text).map_err(|error| error.to_string());
        let case = json.and_then(|json| json.decode().map_err(|error| error.to_string()));
        report.passes("case file structure", case)
    }

    /// Adds this case's checks to `report`. `independent` keys replace all the bundled ones.
    pub(crate) fn check(&self, independent: Option<&Trust>, mut report: Report) -> CaseCheck {
        let is_unchanged = *self == self.rebuilt();
        let name = "ten answers match the signed receipt and the unsigned ledger snapshot";
        report.require(name, is_unchanged, "the file says something else than its evidence does");
        let (keys, whose) =
            independent.map_or((&self.keys, "bundled"), |keys| (keys, "independent"));
        CaseCheck::of(&self.pack, self.with_ledger, keys, whose, report)
    }
}

impl CaseCheck {
    /// Adds to `report` the checks on the receipts in `pack`.
    pub fn of(
        pack: &Pack,
        with_ledger: bool,
        keys: &Trust,
        whose: &str,
        mut report: Report,
    ) -> Self {
        let (verifier, own_id) = (Verifier::new(keys.clone()), pack.receipt_id.to_string());
        let (has_keys, advice) = (keys.has(Role::Issuer), "give --trust or --issuer-key");
        if report.require("issuer public keys supplied", has_keys, advice) {
            for (id, bundle) in [(&own_id, &pack.receipt)].into_iter().chain(&pack.receipts) {
                check_receipt(id, &verifier.bundle(bundle), &mut report);
            }
        }
        let missing: Vec<_> =
            pack.cited().into_iter().filter(|id| !pack.receipts.contains_key(id)).collect();
        let has_all =
            report.add("all cited receipts included", missing.is_empty(), missing.join(", "));
        let cite_it = pack.written.iter().all(|fact| fact["source"]["receiptId"] == *own_id);
        report.add("written beliefs cite this receipt", cite_it, "");
        consistency::check(pack, &mut report);
        let checked = VerifyState::of(&pack.receipt, &verifier);
        // If the file fails its checks, the answers must not say "verified", even of a valid receipt.
        let checked = match checked.is_verified() && !report.ok() {
            true => VerifyState::Report(Box::new(report.clone())),
            false => checked,
        };
        let verification = Verification {
            ok: report.ok(),
            complete: has_all && pack.downstream.withheld.is_empty(),
            trust: if has_keys { whose } else { "none" }.to_owned(),
            checks: report.checks,
        };
        Self { verification, answers: Explanation::new(pack, with_ledger, checked).answers() }
    }

    /// The outcome for a file that is no case.
    pub(crate) fn failed(report: Report) -> Self {
        let (trust, checks) = ("none".into(), report.checks);
        let verification = Verification { ok: false, complete: false, trust, checks };
        Self { verification, answers: Vec::new() }
    }
}

/// Adds to `report` what was `checked` of the receipt that a pack has under `id`.
fn check_receipt(id: &str, checked: &Report, report: &mut Report) {
    report.add(format!("receipt {id} verifies"), checked.ok(), checked.failing().join(", "));
    if let Some(predicate) = checked.predicate() {
        let matches = predicate.json(field::RECEIPT_ID) == id;
        report.add(format!("receipt {id} matches its id"), matches, "");
    }
}
