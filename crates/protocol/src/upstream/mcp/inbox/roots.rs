//! The roots of the client whose session a legacy server has.
//!
//! A server often asks for them as soon as its session opens, and then works with what it was told.
//! But a client can be asked only during one of its requests. So the question waits a little for
//! one, and from then on each request brings the server up to date before it is sent.
//!
//! Two clients of one caller share a session, and may have different roots. Their requests then take
//! turns, so that none runs under the other's.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use custody_evidence::{Json, object};
use tokio::sync::{OnceCell, RwLock, RwLockReadGuard, watch};
use tokio::time::timeout;
use url::Url;

use crate::Client;

/// A server may answer nothing else while it waits, so it then gets an empty list.
const LONGEST_HOLD: Duration = Duration::from_secs(2);
/// No person is involved, so a client that has roots answers at once.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server that was told of a change may take to ask again.
const FETCH_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Roots {
    directories: Arc<[PathBuf]>,
    state: watch::Sender<State>,
    /// Set once the server has been given a moment to ask.
    pub first_turn: OnceCell<()>,
    /// Requests hold this for reading, and a change of the roots for writing.
    in_use: RwLock<()>,
}

/// Keeps the server's roots as they are.
pub type RootsInUse<'a> = RwLockReadGuard<'a, ()>;

#[derive(Default)]
struct State {
    /// What the client has said last.
    current: Option<Vec<Json>>,
    /// What the server was told last.
    told: Option<Vec<Json>>,
    /// Whether a question of the server waits for the first client.
    is_held: bool,
}

impl State {
    fn has_asked(&self) -> bool {
        self.is_held || self.told.is_some()
    }
}

impl Roots {
    pub(super) fn within(directories: Arc<[PathBuf]>) -> Self {
        let (state, first_turn, in_use) = Default::default();
        Self { directories, state, first_turn, in_use }
    }

    /// Whether any client has named its roots.
    pub(super) fn are_known(&self) -> bool {
        self.state.borrow().current.is_some()
    }

    /// The result of the server's `roots/list`: those of `client`, or else the current ones.
    pub(super) async fn answer(&self, client: Option<&Client>) -> Json {
        match client {
            Some(client) => {
                self.fetch(client).await.into_iter().for_each(|it| self.set_current(it))
            }
            None => {
                self.state.send_modify(|state| state.is_held = true);
                let mut state = self.state.subscribe();
                timeout(LONGEST_HOLD, state.wait_for(|state| state.current.is_some())).await.ok();
            }
        }
        let roots = self.state.borrow().current.clone().unwrap_or_default();
        self.state.send_modify(|state| (state.told, state.is_held) = (Some(roots.clone()), false));
        object! {"roots": roots}.into()
    }

    /// Gives a server that has asked before the roots of `client`, through `announce` if it is not
    /// asking now. After a change, `applied` is awaited.
    pub async fn apply(
        &self,
        client: &Client,
        announce: impl FnOnce(),
        applied: impl Future<Output = ()>,
    ) -> Option<RootsInUse<'_>> {
        if !self.state.borrow().has_asked() {
            return None;
        }
        let wanted = self.fetch(client).await?;
        let is_told = |state: &State| state.told.as_ref() == Some(&wanted);
        if let Some(in_use) =
            Some(self.in_use.read().await).filter(|_| is_told(&self.state.borrow()))
        {
            return Some(in_use);
        }
        let changing = self.in_use.write().await;
        if !is_told(&self.state.borrow()) {
            let is_asking = self.state.borrow().is_held;
            self.set_current(wanted.clone());
            if !is_asking {
                announce();
            }
            if timeout(FETCH_TIMEOUT, self.state.subscribe().wait_for(is_told)).await.is_ok() {
                applied.await;
            }
            // A server that ignores the announcement must not hold up every later request.
            self.state.send_modify(|state| state.told = Some(wanted));
        }
        Some(changing.downgrade())
    }

    fn set_current(&self, roots: Vec<Json>) {
        self.state.send_modify(|state| state.current = Some(roots));
    }

    async fn fetch(&self, client: &Client) -> Option<Vec<Json>> {
        let result = timeout(CLIENT_TIMEOUT, client.roots()).await.ok()?.ok()?;
        Some(result["roots"].items().iter().filter(|root| self.admits(root)).cloned().collect())
    }

    /// The root's text is checked as well as the place that it leads to, because a server may resolve
    /// `..` before it follows links, or after.
    fn admits(&self, root: &Json) -> bool {
        let real_path = || {
            let text = root["uri"].as_str().filter(|it| !it.contains(['\\', '?', '#']))?;
            let written = percent_encoding::percent_decode_str(text).decode_utf8().ok()?;
            let climbs = Path::new(&*written).components().any(|part| part == Component::ParentDir);
            let url = Url::parse(text).ok().filter(|url| url.scheme() == "file" && !climbs)?;
            url.to_file_path().ok()?.canonicalize().ok()
        };
        self.directories.is_empty()
            || real_path()
                .is_some_and(|path| self.directories.iter().any(|it| path.starts_with(it)))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_roots_that_really_are_inside_the_directories_are_passed_on() {
        let temporary = tempfile::tempdir().unwrap();
        let top = temporary.path().canonicalize().unwrap();
        for directory in ["data/a b", "data-2", "keys"] {
            fs::create_dir_all(top.join(directory)).unwrap();
        }
        std::os::unix::fs::symlink(top.join("keys"), top.join("data/link")).unwrap();
        let admits = |roots: &Roots, path: &str| {
            roots.admits(&object! {"uri": format!("file://{}/{path}", top.display())}.into())
        };
        let roots = Roots::within([top.join("data")].into());
        assert!(admits(&roots, "data") && admits(&roots, "data/a%20b"));
        for path in [
            "",
            "keys",
            "data-2",
            "data/link",
            "data/../keys",
            "data/link/%2e%2e/data",
            "data?/../keys",
        ] {
            assert!(!admits(&roots, path), "{path}");
        }
        assert!(admits(&Roots::within(Arc::default()), "keys"));
    }
}
