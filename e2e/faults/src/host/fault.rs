//! The faults that are injected into processes on a host, and how each is repaired.

use rand::RngExt;
use rand::rngs::StdRng;

use super::link::State;
use super::{DATA, Host};
use crate::environment::InjectableFault;
use crate::traffic::Traffic;

/// The furthest that a clock is off, in seconds.
const MAX_SKEW_SECONDS: i64 = 6 * 3600;

/// Each names a process, link or disk by its index in the [`Host`].
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill(usize),
    SkewClock(usize, i64),
    CutLink(usize, State),
    FillDisk(usize),
    CutPower(usize),
    CrashPostgres,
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
            Self::Revoke => host.revoke(traffic)?,
        }
        Ok(())
    }

    /// Whatever died is started again by [`crate::environment::Environment::keep_running`].
    fn repair(self, host: &Host) {
        match self {
            Self::SkewClock(process, _) => host.processes[process].set_clock(0),
            Self::CutLink(link, _) => host.links[link].set(State::Up),
            Self::FillDisk(disk) => host.disks[disk].free(),
            Self::Kill(_) | Self::CutPower(_) | Self::CrashPostgres | Self::Revoke => {}
        }
    }
}
