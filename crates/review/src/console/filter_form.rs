//! The filters of the list of calls, as form fields and as a query string.

use custody_evidence::receipt::Status;
use custody_evidence::{Json, Time};
use custody_store::{Filter, Seq};
use serde::{Deserialize, Serialize};

use super::timeline::Bar;
use crate::period::{self, PeriodError};
use crate::search::Search;

/// An empty field does not filter.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Form {
    pub q: String,
    pub status: String,
    agent: String,
    principal: String,
    tool: String,
    transaction: String,
    customer: String,
    caller: String,
    session: String,
    from: String,
    to: String,
    /// Where a later page starts.
    before: String,
}

impl Form {
    pub fn of(search: &Search) -> Self {
        let (filter, text) =
            (&search.filter, |text: &Option<String>| text.clone().unwrap_or_default());
        let time = |time: Option<Time>| time.map(|time| time.to_string()).unwrap_or_default();
        Self {
            q: text(&search.text),
            status: filter.status.map_or("", Status::as_str).to_owned(),
            agent: text(&filter.agent),
            principal: text(&filter.principal),
            tool: text(&filter.tool),
            transaction: text(&search.transaction),
            customer: text(&search.customer),
            caller: text(&search.caller),
            session: text(&search.session),
            from: time(filter.from),
            to: time(filter.to),
            before: String::new(),
        }
    }

    pub fn search(&self) -> Result<Search, PeriodError> {
        let text = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let filter = Filter {
            agent: text(&self.agent),
            principal: text(&self.principal),
            tool: text(&self.tool),
            status: Status::named(&self.status),
            from: text(&self.from).map(|from| period::start(&from)).transpose()?,
            to: text(&self.to).map(|to| period::end(&to)).transpose()?,
            ..Filter::receipts()
        };
        Ok(Search {
            filter,
            transaction: text(&self.transaction),
            customer: text(&self.customer),
            caller: text(&self.caller),
            session: text(&self.session),
            text: text(&self.q),
        })
    }

    pub fn cursor(&self) -> Option<Seq> {
        self.before.parse().ok()
    }

    /// The name, label, value and example of each plain field.
    pub fn fields(&self) -> [(&str, &str, &str, &str); 9] {
        [
            ("agent", "Agent", &self.agent, ""),
            ("principal", "Principal", &self.principal, ""),
            ("tool", "Tool", &self.tool, ""),
            ("transaction", "Transaction", &self.transaction, "re_…"),
            ("customer", "Customer", &self.customer, "cust_…"),
            ("caller", "Caller", &self.caller, ""),
            ("session", "Session", &self.session, ""),
            ("from", "From (UTC)", &self.from, "YYYY-MM-DD"),
            ("to", "To (UTC)", &self.to, "YYYY-MM-DD"),
        ]
    }

    /// The address of the same search within one bar of the chart.
    pub fn address_within(&self, bar: &Bar) -> String {
        let (from, to) = (bar.from.to_string(), bar.to.to_string());
        Self { from, to, before: String::new(), ..self.clone() }.address()
    }

    /// The address of the page that follows `cursor`.
    pub fn address_after(&self, cursor: Seq) -> String {
        Self { before: cursor.to_string(), ..self.clone() }.address()
    }

    fn address(&self) -> String {
        let fields = Json::encode(self).into_object().unwrap_or_default();
        let set = fields.iter().filter_map(|(name, value)| {
            Some((name.as_str(), value.as_str().filter(|value| !value.is_empty())?))
        });
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        format!("/?{}", query.extend_pairs(set).finish())
    }
}
