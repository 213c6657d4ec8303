//! Agents that keep calling, and remember what they sent and were told.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use custody_e2e::{Agent, Answer, eventually};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::timeout;

const AGENTS: usize = 8;
/// The address of a pod or a Service that is gone may never answer.
const TIMEOUT: Duration = Duration::from_secs(20);

/// One call, as its agent knows it. `args.note` is its serial number.
pub struct SentCall {
    pub tool: &'static str,
    pub args: Value,
    /// Whether its grant had been revoked before it was sent.
    pub was_revoked: bool,
    pub answer: Option<Answer>,
}

/// All that the agents did, and the secrets that they held.
pub struct Calls {
    pub sent: Vec<SentCall>,
    pub secrets: Vec<String>,
}

#[derive(Default)]
pub struct Traffic(Arc<Shared>);

/// Names the holder of a grant.
#[derive(Clone, Copy)]
pub struct HolderId(usize);

#[derive(Default)]
struct Shared {
    /// The first makes most calls, so its grant must last.
    holders: Mutex<Vec<Holder>>,
    sent: Mutex<Vec<SentCall>>,
    serial: AtomicU64,
    is_stopped: AtomicBool,
}

#[derive(Clone)]
struct Holder {
    secret: String,
    /// A client of each gateway.
    clients: Vec<Agent>,
    is_revoked: bool,
}

impl Traffic {
    /// Lets the agents call through `clients` too, which present `secret`.
    pub fn add(&self, clients: Vec<Agent>, secret: &str, is_revoked: bool) -> HolderId {
        let mut holders = self.0.holders.lock();
        holders.push(Holder { secret: secret.to_owned(), clients, is_revoked });
        HolderId(holders.len() - 1)
    }

    /// Records that no further call of `holder` may run. Its agents keep trying.
    pub fn revoked(&self, holder: HolderId) {
        self.0.holders.lock()[holder.0].is_revoked = true;
    }

    pub fn start(&self, pause: Duration, random: &mut StdRng) -> JoinSet<()> {
        (0..AGENTS).map(|_| self.0.clone().keep_calling(pause, StdRng::from_rng(random))).collect()
    }

    /// Waits until each gateway makes a pre-committed refund under each grant in force, and has it logged.
    pub async fn wait_until_calls_succeed(
        &self,
        faults: &[impl Debug],
        mut keep_running: impl FnMut(),
    ) {
        for (holder, gateway) in self.routes(false) {
            eventually(&format!("calls flow after {faults:?}"), async || {
                keep_running();
                self.0.refund(&holder, gateway).await.filter(is_logged)
            })
            .await;
        }
    }

    /// Whether one pre-committed refund at `gateway` succeeds and is logged.
    pub async fn refund_succeeds(&self, gateway: usize) -> bool {
        let holder = self.0.holders.lock()[0].clone();
        self.0.refund(&holder, gateway).await.as_ref().is_some_and(is_logged)
    }

    /// Stops the agents, and tries each revoked grant once more.
    pub async fn stop(&self, agents: JoinSet<()>) -> Calls {
        self.0.is_stopped.store(true, SeqCst);
        agents.join_all().await;
        for (holder, gateway) in self.routes(true) {
            self.0.refund(&holder, gateway).await;
        }
        let secrets = self.0.holders.lock().iter().map(|holder| holder.secret.clone()).collect();
        Calls { sent: std::mem::take(&mut self.0.sent.lock()), secrets }
    }

    /// Each gateway of each holder whose grant `is_revoked`, or is not.
    fn routes(&self, is_revoked: bool) -> Vec<(Holder, usize)> {
        let holders = self.0.holders.lock();
        let wanted = holders.iter().filter(|holder| holder.is_revoked == is_revoked);
        wanted.flat_map(|it| (0..it.clients.len()).map(|gateway| (it.clone(), gateway))).collect()
    }
}

fn is_logged(answer: &Answer) -> bool {
    !answer.is_error() && !answer.is_log_pending()
}

impl Shared {
    async fn keep_calling(self: Arc<Self>, pause: Duration, mut random: StdRng) {
        while !self.is_stopped.load(SeqCst) {
            let holder = self.pick_holder(&mut random);
            let (tool, args) = match random.random_range(0..10) {
                0..3 => ("customer.lookup", json!({})),
                3..5 => ("customer.lookup", json!({"delay_ms": random.random_range(0..200)})),
                5..7 => ("stripe.refund", json!({"amount": random.random_range(-10..1000)})),
                7..9 => {
                    ("stripe.refund", json!({"amount": 5, "delay_ms": random.random_range(0..200)}))
                }
                _ => ("stripe.refund", json!({"amount": 100_001})),
            };
            self.call(&holder, random.random_range(0..holder.clients.len()), tool, args).await;
            tokio::time::sleep(pause).await;
        }
    }

    fn pick_holder(&self, random: &mut StdRng) -> Holder {
        let holders = self.holders.lock();
        let among = if random.random_ratio(1, 4) { holders.len() } else { 1 };
        holders[random.random_range(0..among)].clone()
    }

    async fn refund(&self, holder: &Holder, gateway: usize) -> Option<Answer> {
        self.call(holder, gateway, "stripe.refund", json!({"amount": 1})).await
    }

    async fn call(
        &self,
        holder: &Holder,
        gateway: usize,
        tool: &'static str,
        mut args: Value,
    ) -> Option<Answer> {
        (args["customer_id"], args["note"]) =
            (json!("cust_123"), json!(self.serial.fetch_add(1, SeqCst)));
        let request =
            holder.clients[gateway].request("tools/call", json!({"name": tool, "arguments": args}));
        let answer = timeout(TIMEOUT, request)
            .await
            .ok()
            .and_then(Result::ok)
            .map(|(_, mut body)| body["result"].take())
            .filter(Value::is_object)
            .map(Answer);
        self.sent.lock().push(SentCall {
            tool,
            args,
            was_revoked: holder.is_revoked,
            answer: answer.clone(),
        });
        answer
    }
}
