//! Writes a session's files, under a lock that parallel hooks share.
//!
//! Rows are appended to the journal before the state that counts them is replaced. So the state is
//! authoritative, and any bytes beyond its length were left by a hook that was killed.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::thread;

use custody_evidence::json::DEFAULT_DEPTH;
use custody_evidence::{Digest, Json, Object, Time};
use custody_plumbing::files::{self, FileError};
use serde::{Deserialize, Serialize};

use crate::indent::indented;
use crate::{Agent, Config, Error, Home, Link, Producer, Session, home, outbox};

const STATE_SUFFIX: &str = ".meta.json";
const MAX_HASHED_BYTES: u64 = 16 << 20;

/// The environment variables that a hook reads.
#[derive(Clone, Debug, Default)]
pub struct HookEnv {
    /// `CLAUDE_PROJECT_DIR`
    pub project: Option<PathBuf>,
    /// `ANTHROPIC_MODEL`
    pub model: Option<String>,
}

/// What a hook did.
#[derive(Debug, Default)]
pub struct HookOutcome {
    /// Whether it wrote a receipt.
    pub has_sealed: bool,
    /// What the agent should show to its user.
    pub notice: Option<String>,
}

/// Records the event in `input`. Events of other kinds are ignored.
pub fn hook(
    home: &Home,
    agent: Agent,
    input: &[u8],
    hook_env: &HookEnv,
) -> Result<HookOutcome, Error> {
    let (event, _) = Json::parse_like_python(input, DEFAULT_DEPTH)
        .map_err(|error| Error::Event(error.to_string()))?;
    let mut kinds = agent.hooks().into_iter().map(|hook| hook.event);
    let Some(kind) = kinds.find(|name| event["hook_event_name"] == *name) else {
        return Ok(HookOutcome::default());
    };
    let id = event["session_id"].as_str().filter(|id| !id.is_empty());
    let id = id.ok_or_else(|| Error::Event("it has no session_id".into()))?;
    let mut recorder = Recorder::lock(home, agent, id, || {
        let root = hook_env.project.as_deref().or(event["cwd"].as_str().map(Path::new));
        let root = root.filter(|root| root.is_absolute());
        let root = root.ok_or_else(|| Error::Event("it has no absolute cwd".into()))?;
        let model =
            event["model"].as_str().filter(|_| agent == Agent::Codex).or(hook_env.model.as_deref());
        Ok(Session::new(agent, id, root, model.unwrap_or("unknown")))
    })?;
    recorder.record(&event, kind == "Stop")
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct State {
    session: Session,
    /// The committed length of the current segment's journal.
    journal_bytes: u64,
}

/// The sole writer of one session, for as long as it lives.
pub struct Recorder<'a> {
    home: &'a Home,
    state: State,
    _lock: File,
}

impl<'a> Recorder<'a> {
    /// All recorded sessions, most recently changed first. A damaged one is logged and skipped.
    pub fn sessions(home: &Home) -> Result<Vec<Session>, Error> {
        let mut paths = Vec::new();
        for agent in Agent::ALL {
            paths.extend(home::files_in(&home.state(&directory(agent)), STATE_SUFFIX)?);
        }
        paths.sort_by_cached_key(|path| fs::metadata(path).and_then(|it| it.modified()).ok());
        let load = |path: &PathBuf| {
            home::load::<State>(path).map_err(|error| home.log_error(error)).ok()?
        };
        Ok(paths.iter().rev().filter_map(load).map(|state| state.session).collect())
    }

    /// Seals a session from [`Recorder::sessions`] if it has rows that no receipt has, and returns it.
    pub fn seal_now(home: &'a Home, session: Session) -> Result<Session, Error> {
        let mut recorder = Self::lock(home, session.agent, &session.id.clone(), || Ok(session))?;
        recorder.seal_if_needed()?;
        Ok(recorder.state.session)
    }

    /// Waits for the session's lock without a deadline, since giving up would lose a call. The agent
    /// kills a hook that takes too long.
    fn lock(
        home: &'a Home,
        agent: Agent,
        id: &str,
        begin: impl FnOnce() -> Result<Session, Error>,
    ) -> Result<Self, Error> {
        let id = Session::file_id(id);
        let path = home.state(&directory(agent)).join(format!("{id}{STATE_SUFFIX}"));
        let lock = home.lock_file(&directory(agent), &format!("{id}.lock"))?;
        lock.lock().map_err(FileError::at("lock", &path))?;
        let state = match home::load(&path)? {
            Some(state) => state,
            None => State { session: begin()?, journal_bytes: 0 },
        };
        Ok(Self { home, state, _lock: lock })
    }

    fn session(&self) -> &Session {
        &self.state.session
    }

    fn seal_if_needed(&mut self) -> Result<(), Error> {
        if self.session().unsealed_rows() == 0 {
            return Ok(());
        }
        self.seal(&Config::load(self.home)?)?;
        self.save()
    }

    fn record(&mut self, event: &Json, ends_turn: bool) -> Result<HookOutcome, Error> {
        if self.session().is_full() {
            // The hook that filled the segment may have been killed before it sealed.
            self.seal_if_needed().unwrap_or_else(|error| self.home.log_error(error));
        }
        let step = self.state.session.record(event, Producer::CUSTODY, unix_seconds());
        self.append(&step.rows)?;
        if !step.seals {
            return Ok(HookOutcome::default());
        }
        let config = Config::load(self.home)?;
        self.seal(&config)?;
        let is_notice_due = ends_turn && self.state.session.take_notice(unix_seconds());
        self.save()?;
        let notice = self.session().sealed.as_ref().filter(|_| is_notice_due).map(|sealed| {
            let link = Link::new(config.verifier(), sealed);
            format!("Session receipt: {} · {} · {}", sealed.counts(), sealed.path(), link.url())
        });
        Ok(HookOutcome { has_sealed: true, notice })
    }

    fn append(&mut self, rows: &[Object]) -> Result<(), Error> {
        if rows.is_empty() {
            return Ok(());
        }
        let lines: String = rows.iter().map(|row| format!("{row}\n")).collect();
        let is_new = self.session().segment.rows == rows.len();
        let start = if is_new { 0 } else { self.state.journal_bytes };
        let end = start + lines.len() as u64;
        let path = self.journal_path();
        let write = |file: File| {
            file.write_all_at(lines.as_bytes(), start)?;
            file.set_len(end)?;
            file.sync_data()
        };
        let file = files::options().create(is_new).write(true).truncate(false).open(&path);
        file.and_then(write).map_err(FileError::at("append to", &path))?;
        self.state.journal_bytes = end;
        self.save()
    }

    /// The session counts as sealed only once the receipt is on disk.
    fn seal(&mut self, config: &Config) -> Result<(), Error> {
        let mut session = self.session().clone();
        let root = &self.session().root;
        let content = |path: &str| {
            files::read_regular(&root.join(path), MAX_HASHED_BYTES).ok().map(Digest::of)
        };
        let receipt = session
            .seal(self.rows()?, content, (Producer::CUSTODY, &self.home.key()?), unix_seconds())
            .map_err(|error| Error::content(&self.journal_path(), error))?;
        let text = indented(&receipt, " ");
        let own = self.home.state("receipts").join(format!("{}.json", session.run_id()));
        let sealed = session.sealed.as_ref().filter(|_| session.root.is_dir());
        let in_project = sealed.map(|sealed| session.root.join(sealed.path()));
        let paths = self.write_copies(&text, own, in_project)?;
        if config.log.is_some() {
            outbox::push(self.home, &receipt, paths)?;
        }
        self.state.session = session;
        Ok(())
    }

    /// Writes both copies at once, since the agent waits. Returns the places that were written.
    fn write_copies(
        &self,
        text: &str,
        own: PathBuf,
        in_project: Option<PathBuf>,
    ) -> Result<Vec<PathBuf>, Error> {
        thread::scope(|scope| {
            let copying =
                in_project.map(|path| scope.spawn(|| files::replace(&path, text).map(|()| path)));
            files::replace(&own, text)?;
            let copied =
                copying.map(|thread| thread.join().expect("writing a file does not panic"));
            // Our own copy is safe, so a project that is read-only or gone does not undo the seal.
            let copied = copied.and_then(|it| it.map_err(|error| self.home.log_error(error)).ok());
            Ok([own].into_iter().chain(copied).collect())
        })
    }

    fn rows(&self) -> Result<Vec<Json>, Error> {
        let path = self.journal_path();
        let (bytes, segment) = (files::read(&path)?, &self.session().segment);
        let text = String::from_utf8_lossy(&bytes);
        let rows: Result<Vec<_>, _> = text.lines().take(segment.rows).map(Json::parse).collect();
        let is_whole = |rows: &Vec<Json>| {
            rows.len() == segment.rows
                && rows.last().is_some_and(|row| row["event_hash"] == *segment.head)
        };
        rows.ok()
            .filter(is_whole)
            .ok_or_else(|| Error::content(&path, "the journal was changed, so it is not sealed"))
    }

    fn save(&self) -> Result<(), Error> {
        home::save(&self.path(STATE_SUFFIX), &self.state)
    }

    fn journal_path(&self) -> PathBuf {
        self.path(&format!(".s{}.jsonl", self.session().segment.earlier + 1))
    }

    fn path(&self, suffix: &str) -> PathBuf {
        let Session { agent, id, .. } = self.session();
        self.home.state(&directory(*agent)).join(format!("{id}{suffix}"))
    }
}

fn directory(agent: Agent) -> String {
    format!("sessions/{agent}")
}

fn unix_seconds() -> i64 {
    Time::now().millis() / 1000
}
