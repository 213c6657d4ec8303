//! Values that differ from call to call, as real ones do. Identical calls would compress to almost
//! nothing, and would all belong to one customer.

use rand::distr::{Alphanumeric, SampleString};
use rand::seq::IndexedRandom;
use rand::{random_range, rng};
use serde_json::{Value, json};

const CURRENCIES: [&str; 4] = ["usd", "eur", "gbp", "chf"];
const WORDS: [&str; 24] = [
    "the",
    "parcel",
    "arrived",
    "damaged",
    "late",
    "twice",
    "never",
    "wrong",
    "size",
    "colour",
    "item",
    "missing",
    "charged",
    "order",
    "was",
    "cancelled",
    "customer",
    "returned",
    "box",
    "empty",
    "screen",
    "broken",
    "duplicate",
    "payment",
];

/// A new customer's id.
pub fn customer() -> String {
    id("cust", 10)
}

/// The arguments of a refund to `customer`.
pub fn args(customer: &str) -> Value {
    json!({"customer_id": customer, "amount": amount(), "currency": currency(), "reason": reason()})
}

/// A provider's answer to a refund with `amount` and `currency`.
pub fn refund(amount: u64, currency: &str) -> Value {
    json!({
        "id": id("re", 16), "object": "refund", "amount": amount, "currency": currency,
        "charge": id("ch", 16), "status": "succeeded",
    })
}

/// A JSON list of refunds, about `bytes` long.
pub fn listing(bytes: usize) -> String {
    let (mut rows, mut length) = (Vec::new(), 0);
    while length < bytes {
        let mut row = refund(amount(), currency());
        row["reason"] = reason().into();
        length += row.to_string().len();
        rows.push(row);
    }
    Value::from(rows).to_string()
}

fn id(prefix: &str, length: usize) -> String {
    format!("{prefix}_{}", Alphanumeric.sample_string(&mut rng(), length))
}

fn amount() -> u64 {
    random_range(100..100_000)
}

fn currency() -> &'static str {
    CURRENCIES[random_range(..CURRENCIES.len())]
}

fn reason() -> String {
    WORDS.sample(&mut rng(), 4).copied().collect::<Vec<_>>().join(" ")
}
