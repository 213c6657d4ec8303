//! A fake payment provider, with the same tools over REST and over MCP.

mod mcp;
mod rest;

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use custody_evidence::{Json, Object, Secret, object};
use parking_lot::Mutex;

/// How many requests and refunds are remembered.
const MAX_RECORDS: usize = 100_000;
const MAX_DELAY_MS: u64 = 600_000;
const BAD_TOKEN: &str = "the shop's token is missing or wrong";

/// A shop with two customers: `cust_123`, who is verified, and `cust_999`, who is not.
#[derive(Default)]
pub struct Shop {
    /// The bearer token that requests must carry, if any.
    token: Option<Secret>,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    requests: VecDeque<Json>,
    refunds_made: u64,
    refunds_by_key: HashMap<String, Object>,
}

/// Why the shop rejects a request.
#[derive(Debug, thiserror::Error)]
enum ShopError {
    #[error("no such {0}")]
    NotFound(&'static str),
    #[error("amount must be a positive number of cents")]
    InvalidAmount,
}

impl Shop {
    /// A shop that requires `token` as a bearer token.
    pub fn new(token: Option<Secret>) -> Self {
        Self { token, ..Self::default() }
    }

    /// Every accepted request, oldest first, and the number of refunds made.
    pub fn ledger(&self) -> Object {
        let ledger = self.ledger.lock();
        object! { "requests": Json::from_iter(&ledger.requests), "refunds": ledger.refunds_made }
    }

    fn accepts(&self, bearer: Option<&str>) -> bool {
        self.token.is_none() || bearer.map(Secret::new) == self.token
    }

    /// Records a request and carries it out. With `delay_ms`, the response is sent that much later.
    async fn serve(
        &self,
        tool: &str,
        args: &Object,
        key: Option<&str>,
        receipt: &Json,
    ) -> Result<Object, ShopError> {
        let answer = {
            let mut ledger = self.ledger.lock();
            ledger.record(
                object! { "tool": tool, "args": args, "idempotencyKey": key, "receipt": receipt },
            );
            match tool {
                "customer.lookup" => customer(&args["customer_id"]),
                "stripe.refund" => ledger.refund(args, key),
                "refund.status" => ledger.refund_status(&args["key"]),
                _ => Err(ShopError::NotFound("tool")),
            }
        };
        if let Some(delay) = args["delay_ms"].as_u64() {
            tokio::time::sleep(Duration::from_millis(delay.min(MAX_DELAY_MS))).await;
        }
        answer
    }
}

impl Ledger {
    fn record(&mut self, request: Object) {
        if self.requests.len() == MAX_RECORDS {
            self.requests.pop_front();
        }
        self.requests.push_back(request.into());
    }

    fn refund(&mut self, args: &Object, key: Option<&str>) -> Result<Object, ShopError> {
        if let Some(earlier) = key.and_then(|key| self.refunds_by_key.get(key)) {
            return Ok(earlier.clone());
        }
        let amount =
            args["amount"].as_u64().filter(|amount| *amount > 0).ok_or(ShopError::InvalidAmount)?;
        let customer = customer(&args["customer_id"])?;
        self.refunds_made += 1;
        let id = format!("re_{}", self.refunds_made);
        let refund = object! { "id": id, "customer_id": &customer["id"], "amount": amount, "status": "succeeded" }
            .with_some("idempotencyKey", key);
        if let Some(key) = key.filter(|_| self.refunds_by_key.len() < MAX_RECORDS) {
            self.refunds_by_key.insert(key.to_owned(), refund.clone());
        }
        Ok(refund)
    }

    fn refund_status(&self, key: &Json) -> Result<Object, ShopError> {
        let refund = key.as_str().and_then(|key| self.refunds_by_key.get(key));
        refund.cloned().ok_or(ShopError::NotFound("refund"))
    }
}

fn customer(id: &Json) -> Result<Object, ShopError> {
    match id.as_str() {
        Some("cust_123") => Ok(object! { "id": id, "verified": true }),
        Some("cust_999") => Ok(object! { "id": id, "verified": false }),
        _ => Err(ShopError::NotFound("customer")),
    }
}
