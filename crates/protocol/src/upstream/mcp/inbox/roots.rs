//! The roots of the client whose session a legacy server has.
//!
//! A server often asks for them as soon as its session opens, and then works with what it was told.
//! But a client can be asked only during one of its requests. So the question waits a little for
//! one, and from then on each request brings the server up to date before it is sent.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use custody_evidence::{Json, object};
use tokio::sync::watch;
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
    /// Whether the server has been given a moment to ask.
    has_had_its_turn: AtomicBool,
}

#[derive(Default)]
struct State {
    /// What the client has said last.
    current: Option<Vec<Json>>,
    /// What the server was told last.
    told: Option<Vec<Json>>,
    /// Whether a question of the server waits for the first client.
    is_held: bool,
}

impl Roots {
    pub(super) fn within(directories: Arc<[PathBuf]>) -> Self {
        Self { directories, state: watch::Sender::default(), has_had_its_turn: false.into() }
    }

    /// Whether this is the first time that anybody asks.
    pub fn is_new(&self) -> bool {
        !self.has_had_its_turn.swap(true, Ordering::Relaxed)
    }

    /// The result of the server's `roots/list`.
    pub(super) async fn answer(&self, client: Option<&Client>) -> Json {
        if let Some(client) = client {
            self.fetch(client).await;
        } else {
            self.state.send_modify(|state| state.is_held = true);
            let mut state = self.state.subscribe();
            timeout(LONGEST_HOLD, state.wait_for(|state| state.current.is_some())).await.ok();
        }
        let roots = self.state.borrow().current.clone().unwrap_or_default();
        self.state.send_modify(|state| (state.told, state.is_held) = (Some(roots.clone()), false));
        object! {"roots": roots}.into()
    }

    /// Brings a server that has asked before up to date, through `announce` if it is not asking now.
    /// Returns whether it has been given new roots.
    pub async fn update(&self, client: &Client, announce: impl FnOnce()) -> bool {
        let (is_held, told) = {
            let state = self.state.borrow();
            (state.is_held, state.told.clone())
        };
        if !is_held && told.is_none() {
            return false;
        }
        self.fetch(client).await;
        let current = self.state.borrow().current.clone();
        if current.is_none() || current == told {
            return false;
        }
        let is_up_to_date = |state: &State| state.told == state.current;
        if !self.state.borrow().is_held && !is_up_to_date(&self.state.borrow()) {
            announce();
        }
        let was_fetched =
            timeout(FETCH_TIMEOUT, self.state.subscribe().wait_for(is_up_to_date)).await.is_ok();
        // A server that ignores the announcement must not hold up every later request.
        self.state.send_modify(|state| state.told = current);
        was_fetched
    }

    async fn fetch(&self, client: &Client) {
        if let Ok(Ok(result)) = timeout(CLIENT_TIMEOUT, client.roots()).await {
            let roots = result["roots"].items().iter().filter(|root| self.admits(root));
            let roots = roots.cloned().collect();
            self.state.send_modify(|state| state.current = Some(roots));
        }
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
