//! A pretend payment provider, with the same tools over REST and over MCP.

mod mcp;
mod rest;

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use custody_evidence::{Json, Object, Secret, object};
use parking_lot::Mutex;

/// How many requests and refunds are remembered.
const MEMORY: usize = 100_000;
const LONGEST_DELAY_MS: u64 = 600_000;

/// A shop with two customers: `cust_123`, who is verified, and `cust_999`, who is not.
#[derive(Default)]
pub struct Shop {
    /// The bearer token that requests must carry, if any.
    token: Option<Secret>,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    requests: VecDeque<Json>,
    refunds_made: u64,
    refunds_by_key: HashMap<String, Object>,
}

/// What the shop says no to.
#[derive(Debug, thiserror::Error)]
enum Declined {
    #[error("no such {0}")]
    NoSuch(&'static str),
    #[error("amount must be a positive number of cents")]
    Amount,
}

impl Shop {
    /// A shop that wants `token` as a bearer token.
    pub fn new(token: Option<Secret>) -> Self {
        Self { token, ..Self::default() }
    }

    /// Every request that was let in, oldest first, and how many refunds they led to.
    pub fn ledger(&self) -> Object {
        let books = self.books.lock();
        object! { "requests": Json::from_iter(&books.requests), "refunds": books.refunds_made }
    }

    fn admits(&self, bearer: Option<&str>) -> bool {
        self.token
            .as_ref()
            .is_none_or(|token| bearer.is_some_and(|bearer| Secret::new(bearer) == *token))
    }

    /// Notes a request and does what it asks. With `delay_ms`, the answer comes that long after the deed.
    async fn serve(
        &self,
        tool: &str,
        args: &Object,
        key: Option<&str>,
        receipt: &Json,
    ) -> Result<Object, Declined> {
        let answer = {
            let mut books = self.books.lock();
            books.note(
                object! { "tool": tool, "args": args, "idempotencyKey": key, "receipt": receipt },
            );
            match tool {
                "customer.lookup" => customer(&args["customer_id"]),
                "stripe.refund" => books.refund(args, key),
                "refund.status" => books.refund_status(&args["key"]),
                _ => Err(Declined::NoSuch("tool")),
            }
        };
        if let Some(delay) = args["delay_ms"].as_u64() {
            tokio::time::sleep(Duration::from_millis(delay.min(LONGEST_DELAY_MS))).await;
        }
        answer
    }
}

impl Books {
    fn note(&mut self, request: Object) {
        if self.requests.len() == MEMORY {
            self.requests.pop_front();
        }
        self.requests.push_back(request.into());
    }

    fn refund(&mut self, args: &Object, key: Option<&str>) -> Result<Object, Declined> {
        if let Some(earlier) = key.and_then(|key| self.refunds_by_key.get(key)) {
            return Ok(earlier.clone());
        }
        let amount =
            args["amount"].as_u64().filter(|amount| *amount > 0).ok_or(Declined::Amount)?;
        let customer = customer(&args["customer_id"])?;
        self.refunds_made += 1;
        let id = format!("re_{}", self.refunds_made);
        let refund = object! { "id": id, "customer_id": &customer["id"], "amount": amount, "status": "succeeded" }
            .with_some("idempotencyKey", key);
        if let Some(key) = key.filter(|_| self.refunds_by_key.len() < MEMORY) {
            self.refunds_by_key.insert(key.to_owned(), refund.clone());
        }
        Ok(refund)
    }

    fn refund_status(&self, key: &Json) -> Result<Object, Declined> {
        key.as_str()
            .and_then(|key| self.refunds_by_key.get(key))
            .cloned()
            .ok_or(Declined::NoSuch("refund"))
    }
}

fn customer(id: &Json) -> Result<Object, Declined> {
    match id.as_str() {
        Some("cust_123") => Ok(object! { "id": id, "verified": true }),
        Some("cust_999") => Ok(object! { "id": id, "verified": false }),
        _ => Err(Declined::NoSuch("customer")),
    }
}
