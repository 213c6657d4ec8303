//! The traits for an environment in which the soak runs Custody, and for its faults.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;

use anyhow::Result;
use custody_e2e::flood::Target;
use custody_evidence::Digest;
use custody_evidence::trust::Trust;
use custody_log_client::{LogReader, WitnessReader};
use custody_store::{ReceiptsDir, Records};
use rand::rngs::StdRng;

use crate::durability::Snapshots;
use crate::traffic::Traffic;

/// Gateways, a log with its signer, a witness and a shop.
pub trait Environment: Sized {
    type Fault: InjectableFault<Self>;

    /// How long an agent rests between two calls.
    const PAUSE: Duration;

    /// Waits until everything has recovered from the repaired `faults`, and calls succeed again.
    async fn recover(&mut self, faults: &[Self::Fault], traffic: &Traffic) -> Result<()>;

    /// Restarts the processes that have ended, in an environment that does not do so itself.
    fn keep_running(&mut self) {}

    async fn readers(&self) -> Result<Readers>;

    /// Where the gateways also write their receipts as files, if they do.
    fn receipts_dir(&self) -> Option<ReceiptsDir> {
        None
    }

    /// The credentials of everything but the agents.
    fn secrets(&self) -> Vec<String>;

    /// All that may be read without the right to read secrets, apart from the evidence.
    fn public_text(&self) -> Vec<String>;

    /// The state before resources were deleted, in an environment that has resources.
    fn snapshots(&self) -> Option<&Snapshots> {
        None
    }

    /// One more gateway on the same store and log, under a memory cap, if the environment can run
    /// one.
    fn capped_gateway(&mut self) -> Option<Target> {
        None
    }

    /// A line of output that shows that the faults had an effect.
    fn damage_report(&self) -> String;
}

/// A fault that can be injected into the environment `W`.
pub trait InjectableFault<W>: Copy + Debug {
    /// Every possible fault, once.
    fn all(environment: &W, random: &mut StdRng) -> Vec<Self>;

    /// The name under which it is counted in the output.
    fn kind(self) -> &'static str;

    fn inject(self, environment: &mut W, traffic: &Traffic) -> Result<()>;

    /// Whether no other fault may be injected beside it, since that would spoil its check.
    fn comes_alone(self) -> bool {
        false
    }

    /// Checks what must hold while the fault lasts.
    async fn check(self, _environment: &W, _traffic: &Traffic) -> Result<()> {
        Ok(())
    }

    fn repair(self, environment: &W);
}

/// Readers of the keys and the evidence, over connections that no fault cuts.
pub struct Readers {
    pub store: Box<dyn Records>,
    pub log: LogReader,
    pub witness: WitnessReader,
    /// The gateways' tree, as the witness names it.
    pub tenant: String,
    /// The address of the shop's own record of what reached it.
    pub ledger: String,
    /// The keys that an auditor was given before the first fault.
    pub trust: Trust,
    /// What identifies each key and volume now, by name.
    pub identities: BTreeMap<String, Digest>,
}
