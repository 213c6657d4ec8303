//! The faults that are injected into processes on a host, and how each is repaired.

use std::time::{Duration, Instant};

use anyhow::ensure;
use custody_e2e::eventually;
use rand::RngExt;
use rand::rngs::StdRng;

use super::link::State;
use super::{DATA, Host};
use crate::environment::InjectableFault;
use crate::traffic::Traffic;

/// The furthest that a clock is off, in seconds.
const MAX_SKEW_SECONDS: i64 = 6 * 3600;
/// The longest that a call may take beside a replica that has gone silent. It allows for a debug
/// build on a busy machine, and is half the time after which Postgres ends a silent transaction.
const MAX_CALL_BESIDE_SILENCE: Duration = Duration::from_secs(5);

/// Each names a process, link or disk by its index in the [`Host`].
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill(usize),
    SkewClock(usize, i64),
    CutLink(usize, State),
    FillDisk(usize),
    CutPower(usize),
    CrashPostgres,
    /// The link from the gateway with this number to Postgres goes silent in the middle of a commit.
    SilenceCommit(usize),
    /// A revocation is no fault, but it must survive the faults around it.
    Revoke,
}

impl InjectableFault<Host> for Fault {
    fn all(host: &Host, random: &mut StdRng) -> Vec<Self> {
        let mut all = vec![Self::Revoke];
        for process in 0..host.processes.len() {
            all.extend([
                Self::Kill(process),
                Self::SkewClock(process, random.random_range(-MAX_SKEW_SECONDS..MAX_SKEW_SECONDS)),
            ]);
        }
        for link in 0..host.links.len() {
            all.push(Self::CutLink(
                link,
                if random.random() { State::Refusing } else { State::DroppingResponses },
            ));
        }
        let is_used = |disk: &usize| {
            *disk == DATA || host.processes.iter().any(|process| process.disk == Some(*disk))
        };
        for disk in (0..host.disks.len()).filter(is_used) {
            all.extend([Self::FillDisk(disk), Self::CutPower(disk)]);
        }
        all.extend(host.postgres.as_ref().map(|_| Self::CrashPostgres));
        all.extend((0..host.database_links.len()).map(Self::SilenceCommit));
        all
    }

    fn kind(self) -> &'static str {
        match self {
            Self::Kill(_) => "kills",
            Self::SkewClock(..) => "skewed clocks",
            Self::CutLink(..) => "cut links",
            Self::FillDisk(_) => "full disks",
            Self::CutPower(_) => "power cuts",
            Self::CrashPostgres => "Postgres crashes",
            Self::SilenceCommit(_) => "silenced commits",
            Self::Revoke => "revocations",
        }
    }

    fn inject(self, host: &mut Host, traffic: &Traffic) -> anyhow::Result<()> {
        match self {
            Self::Kill(process) => host.processes[process].kill(),
            Self::SkewClock(process, seconds) => host.processes[process].set_clock(seconds),
            Self::CutLink(link, state) => host.links[link].set(state),
            Self::FillDisk(disk) => host.disks[disk].fill()?,
            Self::CutPower(disk) => {
                host.processes
                    .iter_mut()
                    .filter(|process| process.disk == Some(disk))
                    .for_each(|process| process.kill());
                host.postgres
                    .iter_mut()
                    .filter(|_| disk == DATA)
                    .for_each(|postgres| postgres.crash());
                host.disks[disk].cut_power();
            }
            Self::CrashPostgres => host.postgres.iter_mut().for_each(|postgres| postgres.crash()),
            Self::SilenceCommit(gateway) => host.database_link(gateway).set(State::AwaitingCommit),
            Self::Revoke => host.revoke(traffic)?,
        }
        Ok(())
    }

    fn comes_alone(self) -> bool {
        matches!(self, Self::SilenceCommit(_))
    }

    async fn check(self, host: &Host, traffic: &Traffic) -> anyhow::Result<()> {
        let Self::SilenceCommit(silent) = self else { return Ok(()) };
        let link = host.database_link(silent);
        eventually("the gateway commits", async || link.is_silent().then_some(())).await;
        for gateway in (0..host.gateway_urls.len()).filter(|gateway| *gateway != silent) {
            let start = Instant::now();
            let (succeeded, took) = (traffic.refund_succeeds(gateway).await, start.elapsed());
            ensure!(succeeded, "a call to gateway {gateway} failed after {took:?} during {self:?}");
            ensure!(
                took < MAX_CALL_BESIDE_SILENCE,
                "a call to gateway {gateway} was held up for {took:?} during {self:?}"
            );
        }
        Ok(())
    }

    /// Whatever died is started again by [`crate::environment::Environment::keep_running`].
    fn repair(self, host: &Host) {
        match self {
            Self::SkewClock(process, _) => host.processes[process].set_clock(0),
            Self::CutLink(link, _) => host.links[link].set(State::Up),
            Self::SilenceCommit(gateway) => host.database_link(gateway).set(State::Up),
            Self::FillDisk(disk) => host.disks[disk].free(),
            Self::Kill(_) | Self::CutPower(_) | Self::CrashPostgres | Self::Revoke => {}
        }
    }
}
