//! How a connection is opened for each kind of client.
//!
//! A legacy server learns what its client can do in the handshake, so each kind of client needs its
//! own. A legacy client also gets a legacy session from a server that speaks both eras, because such
//! a server keeps state and asks questions only there.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use custody_settings::{Protocol, SessionMode, Transport, Upstream};

use super::Sessions;
use crate::upstream::endpoint::Actor;
use crate::upstream::mcp::connection::{Connection, Opened, RequestError};
use crate::upstream::mcp::inbox::Inbox;
use crate::upstream::{CallError, Party};
use crate::{Capabilities, Profile};

/// What the connections so far have shown of a server that was free to choose its era.
#[derive(Clone, Copy, Default)]
pub struct ServerMode {
    pub is_known: bool,
    pub is_stateless: bool,
    is_legacy: bool,
    /// Whether it speaks the modern revision, and has not declined a legacy session.
    pub offers_legacy: bool,
    has_declined_legacy: bool,
}

/// Which roots a server is told of. They often decide which files it opens.
pub struct RootsSetting {
    /// Whether any are passed on. By default, only those of a client on this machine are.
    is_on: Option<bool>,
    /// The directories that a child's arguments name. Some servers replace those with the roots, so
    /// by default a root has to lie within them.
    directories: Arc<[PathBuf]>,
}

impl RootsSetting {
    pub fn of(settings: &Upstream) -> Self {
        let arguments = match (&settings.transport, settings.roots) {
            (Transport::Stdio(program), None) => program.args.as_slice(),
            _ => &[],
        };
        Self {
            is_on: settings.roots,
            directories: arguments.iter().filter_map(|it| directory(it)).collect(),
        }
    }
}

/// The directory that a child's `argument` names, as `DIR`, `~/DIR` or `--option=DIR`.
fn directory(argument: &str) -> Option<PathBuf> {
    let option = argument.strip_prefix('-').and_then(|option| option.split_once('='));
    let path = Path::new(option.map_or(argument, |(_, value)| value));
    let path = match path.strip_prefix("~") {
        Ok(below_home) => std::env::home_dir()?.join(below_home),
        Err(_) => path.to_owned(),
    };
    path.canonicalize().ok().filter(|path| path.is_dir())
}

impl Sessions {
    /// As much of `client` as this server is told of.
    pub fn terms(&self, client: Profile) -> Profile {
        let server = self.server_mode();
        let is_legacy = client.is_legacy && server.offers_legacy;
        let is_own = self.mode == SessionMode::PerCaller && (is_legacy || !server.is_stateless);
        let capabilities = self.passed_on(client.capabilities, client.is_local);
        let capabilities = match is_legacy || server.is_legacy {
            false => capabilities,
            true if is_own => capabilities.without(Capabilities::TASKS),
            // A question in a session that callers share could reach the wrong one.
            true => Capabilities::NONE,
        };
        Profile { capabilities, is_legacy, is_local: false }
    }

    /// Those of the `capabilities` of the client of `party` that the settings let this server use.
    pub fn passed_on_for(&self, capabilities: Capabilities, party: Option<Party>) -> Capabilities {
        self.passed_on(capabilities, party.is_some_and(|party| party.client.is_local))
    }

    fn passed_on(&self, capabilities: Capabilities, is_local: bool) -> Capabilities {
        match self.roots.is_on.unwrap_or(is_local) {
            true => capabilities,
            false => capabilities.without(Capabilities::ROOTS),
        }
    }

    /// Whether a client on these `terms` cannot use a connection that was opened for none.
    pub fn needs_own_handshake(&self, terms: Profile) -> bool {
        terms.is_legacy || (terms != Profile::default() && self.server_mode().is_legacy)
    }

    pub(super) fn server_mode(&self) -> ServerMode {
        *self.server_mode.lock()
    }

    pub(super) fn inbox(&self, profile: Profile) -> Arc<Inbox> {
        Inbox::new(self.relist.clone(), profile, self.roots.directories.clone())
    }

    pub(super) async fn open(&self, profile: Profile, actor: Actor<'_>) -> Opened {
        if !profile.is_legacy {
            let opened = self.server.open(self.protocol, self.inbox(profile), actor).await;
            return opened.inspect(|connection| self.record_server_mode(connection));
        }
        let declined =
            match self.server.open(Some(Protocol::Legacy), self.inbox(profile), actor).await {
                Ok(connection) if connection.keeps_state() => return Ok(connection),
                Ok(_) => CallError::not_sent("it keeps no sessions in a legacy revision"),
                Err(RequestError::Stale(error)) => error,
                Err(other) => return Err(other),
            };
        let mode = &mut *self.server_mode.lock();
        (mode.offers_legacy, mode.has_declined_legacy) = (false, true);
        Err(RequestError::Stale(declined))
    }

    pub(super) fn record_server_mode(&self, connection: &Connection) {
        let (keeps_state, is_modern) =
            (connection.keeps_state(), connection.negotiated().is_modern());
        self.has_kept_state.fetch_or(keeps_state, SeqCst);
        let mode = &mut *self.server_mode.lock();
        // A server over HTTP may have been replaced, but each child runs the same program.
        let has_declined_legacy = mode.has_declined_legacy && self.is_child();
        *mode = ServerMode {
            is_known: true,
            is_stateless: !keeps_state,
            is_legacy: !is_modern,
            offers_legacy: self.protocol.is_none() && is_modern && !has_declined_legacy,
            has_declined_legacy,
        };
    }
}
