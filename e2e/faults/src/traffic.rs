//! Agents that keep calling, and remember what they sent and were told.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use custody_e2e::{Agent, Answer, Site, eventually};
use custody_evidence::grant::{Claims, Credential};
use custody_evidence::{Digest, Secret};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::world::World;

const AGENTS: usize = 8;
/// Keeps a long run within what the shop's ledger holds.
const PAUSE: Duration = Duration::from_millis(60);
const DAY: Duration = Duration::from_secs(86_400);

/// One call, as its agent knows it. `args.note` is its serial number.
pub struct Sent {
    pub tool: &'static str,
    pub args: Value,
    /// Whether its grant had been revoked before it was sent.
    pub was_revoked: bool,
    pub answer: Option<Answer>,
}

/// All that the agents did, and the secrets that they held.
pub struct Calls {
    pub sent: Vec<Sent>,
    pub secrets: Vec<Secret>,
}

pub struct Traffic {
    shared: Arc<Shared>,
    agents: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    /// The first is never revoked, and the last is the next to be.
    holders: Mutex<Vec<Holder>>,
    sent: Mutex<Vec<Sent>>,
    serial: AtomicU64,
    is_over: AtomicBool,
}

#[derive(Clone)]
struct Holder {
    credential: Credential,
    /// A client of each gateway.
    clients: Vec<Agent>,
    is_revoked: bool,
}

impl Traffic {
    pub fn start(world: &World, random: &mut StdRng) -> anyhow::Result<Self> {
        let holders = Mutex::new(vec![Holder::new(world)?, Holder::new(world)?]);
        let shared = Arc::new(Shared { holders, ..Shared::default() });
        let agents = (0..AGENTS)
            .map(|_| tokio::spawn(shared.clone().keep_calling(StdRng::from_rng(random))))
            .collect();
        Ok(Self { shared, agents })
    }

    /// Revokes one grant, which agents go on trying, and issues the next.
    pub fn revoke(&self, world: &mut World) -> anyhow::Result<()> {
        let next = Holder::new(world)?;
        let mut holders = self.shared.holders.lock();
        if let Some(last) = holders.last_mut() {
            world.revoke(Digest::of(last.credential.envelope.payload()));
            last.is_revoked = true;
        }
        holders.push(next);
        Ok(())
    }

    /// Waits until each gateway makes a pre-committed refund and has it logged.
    pub async fn flows_again(&self, world: &mut World, what: &str) {
        let holder = self.shared.holders.lock()[0].clone();
        for gateway in 0..holder.clients.len() {
            eventually(what, async || {
                world.keep_running();
                let answer = self
                    .shared
                    .call(&holder, gateway, "stripe.refund", json!({"amount": 1}))
                    .await?;
                (!answer.is_error() && !answer.is_log_pending()).then_some(())
            })
            .await;
        }
    }

    pub async fn stop(self) -> anyhow::Result<Calls> {
        self.shared.is_over.store(true, SeqCst);
        for agent in self.agents {
            agent.await?;
        }
        let secrets = self
            .shared
            .holders
            .lock()
            .iter()
            .filter_map(|holder| holder.credential.secret.clone())
            .collect();
        Ok(Calls { sent: std::mem::take(&mut self.shared.sent.lock()), secrets })
    }
}

impl Shared {
    async fn keep_calling(self: Arc<Self>, mut random: StdRng) {
        while !self.is_over.load(SeqCst) {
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
            tokio::time::sleep(PAUSE).await;
        }
    }

    fn pick_holder(&self, random: &mut StdRng) -> Holder {
        let holders = self.holders.lock();
        let among = if random.random_ratio(1, 4) { holders.len() } else { 1 };
        holders[random.random_range(0..among)].clone()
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
        let response = holder.clients[gateway]
            .request("tools/call", json!({"name": tool, "arguments": args}))
            .await;
        let answer = response
            .ok()
            .map(|(_, mut body)| body["result"].take())
            .filter(Value::is_object)
            .map(Answer);
        self.sent.lock().push(Sent {
            tool,
            args,
            was_revoked: holder.is_revoked,
            answer: answer.clone(),
        });
        answer
    }
}

impl Holder {
    /// Its grant is in force on any skewed clock.
    fn new(world: &World) -> anyhow::Result<Self> {
        let claims = Site::claims(&["customer.lookup", "stripe.refund"]);
        let claims = Claims {
            issued_at: claims.issued_at.minus(DAY),
            expires_at: claims.expires_at.plus(DAY),
            ..claims
        };
        let credential = Credential::issue(claims, &world.site.principal)?;
        let clients = world
            .gateway_urls
            .iter()
            .map(|url| Agent::new(url, credential.to_header().expose()))
            .collect();
        Ok(Self { credential, clients, is_revoked: false })
    }
}
