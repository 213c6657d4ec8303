//! What can go wrong, and how it is put right.

use rand::RngExt;
use rand::rngs::StdRng;

use crate::link::State;
use crate::traffic::Traffic;
use crate::world::{DATA, World};

/// The furthest that a clock is off, in seconds.
const SKEW: i64 = 6 * 3600;

/// Each names a process, link or disk by its place in the [`World`].
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill(usize),
    SkewClock(usize, i64),
    CutLink(usize, State),
    FillDisk(usize),
    CutPower(usize),
    CrashPostgres,
    /// No fault, but it has to outlast them.
    Revoke,
}

impl Fault {
    pub fn all(world: &World, random: &mut StdRng) -> Vec<Self> {
        let mut all = vec![Self::Revoke];
        for process in 0..world.processes.len() {
            all.extend([
                Self::Kill(process),
                Self::SkewClock(process, random.random_range(-SKEW..SKEW)),
            ]);
        }
        for link in 0..world.links.len() {
            all.push(Self::CutLink(
                link,
                if random.random() { State::Refusing } else { State::Deaf },
            ));
        }
        let is_used = |disk: &usize| {
            *disk == DATA || world.processes.iter().any(|process| process.disk == Some(*disk))
        };
        for disk in (0..world.disks.len()).filter(is_used) {
            all.extend([Self::FillDisk(disk), Self::CutPower(disk)]);
        }
        all.extend(world.postgres.as_ref().map(|_| Self::CrashPostgres));
        all
    }

    pub fn kind(self) -> &'static str {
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

    pub fn strike(self, world: &mut World, traffic: &Traffic) -> anyhow::Result<()> {
        match self {
            Self::Kill(process) => world.processes[process].kill(),
            Self::SkewClock(process, seconds) => world.processes[process].set_clock(seconds),
            Self::CutLink(link, state) => world.links[link].set(state),
            Self::FillDisk(disk) => world.disks[disk].fill()?,
            Self::CutPower(disk) => {
                world
                    .processes
                    .iter_mut()
                    .filter(|process| process.disk == Some(disk))
                    .for_each(|process| process.kill());
                world
                    .postgres
                    .iter_mut()
                    .filter(|_| disk == DATA)
                    .for_each(|postgres| postgres.crash());
                world.disks[disk].cut_power();
            }
            Self::CrashPostgres => world.postgres.iter_mut().for_each(|postgres| postgres.crash()),
            Self::Revoke => traffic.revoke(world)?,
        }
        Ok(())
    }

    /// Whatever died is started again by [`World::keep_running`].
    pub fn mend(self, world: &World) {
        match self {
            Self::SkewClock(process, _) => world.processes[process].set_clock(0),
            Self::CutLink(link, _) => world.links[link].set(State::Up),
            Self::FillDisk(disk) => world.disks[disk].free(),
            Self::Kill(_) | Self::CutPower(_) | Self::CrashPostgres | Self::Revoke => {}
        }
    }
}
