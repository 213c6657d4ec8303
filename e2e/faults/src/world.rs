//! What the soak needs of a place where Custody runs.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;

use anyhow::Result;
use custody_e2e::flood::Target;
use custody_evidence::Digest;
use custody_evidence::trust::Trust;
use custody_log_client::{LogReader, WitnessReader};
use custody_store::Records;
use rand::rngs::StdRng;

use crate::kept::Kept;
use crate::traffic::Traffic;

/// Gateways, a log with its signer, a witness and a shop.
pub trait World: Sized {
    type Fault: Strike<Self>;

    /// How long an agent rests between two calls.
    const PAUSE: Duration;

    /// Waits until all is well after the mended `faults`, and calls flow again.
    async fn recover(&mut self, faults: &[Self::Fault], traffic: &Traffic) -> Result<()>;

    /// Starts whatever is not running, where nothing else does.
    fn keep_running(&mut self) {}

    async fn sources(&self) -> Result<Sources>;

    /// The credentials of everything but the agents.
    fn secrets(&self) -> Vec<String>;

    /// All that may be read without the right to read secrets, apart from the evidence.
    fn shown(&self) -> Vec<String>;

    /// What there was before resources were deleted, in a world that has any.
    fn kept(&self) -> Option<&Kept> {
        None
    }

    /// One more gateway on the same store and log, under a memory cap, in a world that can have one.
    fn capped_gateway(&mut self) -> Option<Target> {
        None
    }

    /// A line to show that the faults did harm.
    fn harm(&self) -> String;
}

/// A fault that can strike the world `W`.
pub trait Strike<W>: Copy + Debug {
    /// Every possible one, once.
    fn all(world: &W, random: &mut StdRng) -> Vec<Self>;

    /// What it is counted as.
    fn kind(self) -> &'static str;

    fn strike(self, world: &mut W, traffic: &Traffic) -> Result<()>;

    fn mend(self, world: &W);
}

/// Where the keys and the evidence are read, by ways that no fault cuts.
pub struct Sources {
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
