//! Finds the transactions and customers that a call names.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Predicate, field};
use crate::Json;
use crate::json::ParseErrorKind;

const TRANSACTION_FIELDS: [&str; 5] =
    ["transaction", "payment_intent", "paymentIntent", "charge", "refund"];
const TRANSACTION_PREFIXES: [&str; 7] = ["re_", "pi_", "ch_", "txn_", "tr_", "py_", "po_"];
const CUSTOMER_PREFIXES: [&str; 2] = ["cus_", "cust_"];

/// The transactions and customers that a call's clear arguments, result and facts name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Identifiers {
    /// Payments, charges, refunds and the like.
    pub transactions: BTreeSet<String>,
    /// Customers.
    pub customers: BTreeSet<String>,
    /// Whether some JSON inside a string nests too deeply to be read.
    #[serde(skip)]
    pub partial: bool,
}

impl Identifiers {
    /// Reads a receipt's predicate, JSON inside its strings included.
    pub fn of(predicate: Predicate<'_>) -> Self {
        let mut found = Self::default();
        found.collect(predicate.json(predicate.sent_args()), false);
        found.collect(predicate.json(field::RESULT), true);
        for (_, fact) in predicate.facts() {
            found.collect(fact.json(field::FACT_ARGS), false);
            found.collect(fact.json(field::FACT_VALUE), true);
        }
        found
    }

    /// In what an upstream answered, a plain `id` counts too, by its prefix.
    fn collect(&mut self, value: &Json, is_answer: bool) {
        match value {
            Json::Array(items) => items.iter().for_each(|item| self.collect(item, is_answer)),
            Json::Object(members) => {
                for (name, member) in members.iter() {
                    self.add_if_identifier(name, member, is_answer);
                    self.collect(member, is_answer);
                }
            }
            Json::String(text) if text.trim_start().starts_with(['{', '[']) => {
                match Json::parse(text.as_str()) {
                    Ok(inner) => self.collect(&inner, is_answer),
                    Err(error) => {
                        self.partial |= matches!(
                            error.kind,
                            ParseErrorKind::TooDeep(_) | ParseErrorKind::DuplicateKey(_)
                        )
                    }
                }
            }
            _ => {}
        }
    }

    fn add_if_identifier(&mut self, name: &str, value: &Json, is_answer: bool) {
        let Some(id) = value.as_str().or(value["id"].as_str()) else { return };
        let field = name.strip_suffix("_id").or(name.strip_suffix("Id")).unwrap_or(name);
        let has_prefix = |prefixes: &[&str]| {
            is_answer && name == "id" && prefixes.iter().any(|p| id.starts_with(p))
        };
        if TRANSACTION_FIELDS.contains(&field) || has_prefix(&TRANSACTION_PREFIXES) {
            self.transactions.insert(id.to_owned());
        } else if field == "customer" || has_prefix(&CUSTOMER_PREFIXES) {
            self.customers.insert(id.to_owned());
        }
    }
}
