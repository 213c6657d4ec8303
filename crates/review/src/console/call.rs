//! The page of one call, in the console and as a case file.

use askama::Template;
use custody_evidence::encoding::base64;
use custody_evidence::trust::Trust;
use custody_evidence::verify::Report;
use custody_evidence::{Digest, Json, Object};
use custody_store::Entry;
use uuid::Uuid;

use super::Console;
use super::view::{Frame, STYLE, Sign, clock, render, tone};
use crate::Result;
use crate::explain::{Account, Case, CaseCheck, plain, without_commitments};

const SCRIPT: &str = include_str!("../../assets/case.js");
const DATA_START: &str = r#"<script id="case-data" type="application/json">"#;
/// The most characters of one value on a page. The receipt has the rest.
const VALUE_CHARS: usize = 20_000;

/// The label of each value that a page shows, its part of the predicate, and its member there.
const FIELDS: [(&str, &str, &str); 10] = [
    ("Principal", "principal", "id"),
    ("Agent", "agent", "id"),
    ("Caller", "caller", "id"),
    ("Model", "model", "id"),
    ("Arguments", "request", "args"),
    ("Decision", "policy", "decision"),
    ("Approval", "approval", "status"),
    ("Operation", "operation", "status"),
    ("Result", "execution", "result"),
    ("Error", "execution", "error"),
];

struct Call<'a> {
    account: Account<'a>,
    verdict: Sign,
    /// The stem of the names of its files, where those are on offer.
    downloads: Option<Uuid>,
}

struct Field {
    name: String,
    provenance: String,
    value: String,
}

#[derive(Template)]
#[template(path = "receipt.html")]
struct ReceiptPage<'a> {
    frame: Frame<'a>,
    call: Call<'a>,
}

#[derive(Template)]
#[template(path = "case.html")]
struct CasePage<'a> {
    case: &'a Case,
    call: Call<'a>,
    policy: String,
    style: &'a str,
    script: &'a str,
    data: String,
}

impl<'a> Call<'a> {
    fn new(account: Account<'a>, downloads: Option<Uuid>) -> Self {
        Self { verdict: Sign::of(&account.checked), account, downloads }
    }

    fn tone(&self) -> &'static str {
        tone(self.account.status())
    }

    fn principal_key(&self) -> String {
        format!("{:.12}", self.account.text("principal.keyid"))
    }

    fn fields(&self) -> Vec<Field> {
        let predicate = &self.account.predicate;
        let facts = predicate["facts"].as_object().into_iter().flat_map(Object::iter);
        let facts = facts.map(|(name, fact)| (format!("Fact {name}"), fact, "value"));
        let fixed = FIELDS
            .into_iter()
            .map(|(name, part, member)| (name.to_owned(), &predicate[part], member));
        let field = |(name, part, member): (String, &Json, &str)| {
            let value = match without_commitments(&part[member]) {
                Json::Null => return None,
                Json::String(text) => text.to_string(),
                // Indenting would round these, and a page must show the digits that were signed.
                exact if exact.first_unsafe_integer().is_some() => exact.to_compact(),
                other => other.to_pretty(),
            };
            Some(Field {
                name,
                provenance: plain(&part["provenance"]),
                value: format!("{:.VALUE_CHARS$}", value.trim_end()),
            })
        };
        fixed.chain(facts).filter_map(field).collect()
    }
}

impl Field {
    fn class(&self) -> &'static str {
        ["attested", "observed"]
            .into_iter()
            .find(|known| self.provenance == *known)
            .unwrap_or("claimed")
    }
}

impl Console {
    pub(super) async fn receipt_page(&self, frame: Frame<'_>, entry: &Entry) -> Result<String> {
        let pack = self.pack(entry).await?;
        let account = Account::new(&pack, self.memory.is_some(), self.checked(entry));
        Ok(render(&ReceiptPage {
            frame,
            call: Call::new(account, entry.proof.as_ref().map(|_| entry.summary.id)),
        }))
    }
}

/// A case as one page that needs no other file and no network.
pub fn case_page(case: &Case) -> String {
    let hash = |text: &str| base64(Digest::of(text).0);
    render(&CasePage {
        case,
        call: Call::new(case.account(), None),
        policy: format!(
            "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'",
            hash(&STYLE),
            hash(SCRIPT)
        ),
        style: &STYLE,
        script: SCRIPT,
        data: Json::encode(case).to_compact().replace('<', "\\u003c"),
    })
}

/// Checks the text of a case file, which `is_page` or else JSON. `independent` keys replace its own.
pub fn check_case(text: &str, is_page: bool, independent: Option<&Trust>) -> CaseCheck {
    let mut report = Report::default();
    let embedded = || text.split_once(DATA_START)?.1.split_once("</script>").map(|(data, _)| data);
    let Some(case) =
        Case::parse(if is_page { embedded().unwrap_or_default() } else { text }, &mut report)
    else {
        return CaseCheck::failed(report);
    };
    if is_page {
        let is_same = case_page(&case).trim_end().lines().eq(text.trim_end().lines());
        let otherwise =
            "it was changed, or another version of custody made it; check its JSON form then";
        report.require("page is exactly what its case data renders", is_same, otherwise);
    }
    case.check(independent, report)
}
