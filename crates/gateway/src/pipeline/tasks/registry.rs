//! The tasks that this replica has made or served lately.

use std::collections::VecDeque;
use std::sync::Arc;

use custody_evidence::{Digest, Json};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use uuid::Uuid;

use super::task::Task;
use crate::recorder::Recorded;

/// Beyond these bounds a task is forgotten, an ended one first. Its client can still fetch it.
const MAX_TASKS: usize = 4096;
const MAX_TASKS_OF_OWNER: usize = 128;
/// A task with a longer id is not kept at all.
const MAX_ID_BYTES: usize = 2048;

#[derive(Default)]
pub struct Registry {
    /// Oldest first.
    entries: Mutex<VecDeque<Arc<Entry>>>,
    /// Notified when there is a new task to watch.
    pub added: Notify,
}

#[derive(Default)]
pub struct Entry {
    owner: Option<Digest>,
    first_receipt: Uuid,
    /// The id that the client knows, if this replica made the task.
    id: Option<Json>,
    watched: Mutex<Option<Watched>>,
    /// The digest of the outcome that has a receipt, and that receipt. It is locked while one is made.
    pub outcome: tokio::sync::Mutex<Option<(Digest, (Uuid, Recorded))>>,
}

/// A task whose outcome has no receipt yet.
#[derive(Clone)]
pub struct Watched {
    pub task: Arc<Task>,
    pub since: Instant,
}

impl Entry {
    pub fn stop_watching(&self) {
        self.watched.lock().take();
    }

    pub fn watched(&self) -> Option<Watched> {
        self.watched.lock().clone()
    }
}

impl Registry {
    pub fn watch(&self, owner: Digest, task: Task) {
        if task.id.size().bytes > MAX_ID_BYTES {
            return;
        }
        let (first_receipt, id) = (task.call.id, Some(task.id.clone()));
        let watched = Some(Watched { task: task.into(), since: Instant::now() }).into();
        let entry = Entry { owner: Some(owner), first_receipt, id, watched, ..Entry::default() };
        add(&mut self.entries.lock(), entry);
        self.added.notify_one();
    }

    /// The entry of the task that began in `first_receipt`, which is made if there is none.
    pub fn entry(&self, owner: Digest, first_receipt: Uuid) -> Arc<Entry> {
        let entries = &mut self.entries.lock();
        let known = entries.iter().find(|entry| entry.first_receipt == first_receipt).cloned();
        known.unwrap_or_else(|| {
            add(entries, Entry { owner: Some(owner), first_receipt, ..Entry::default() })
        })
    }

    pub fn ids_of(&self, owners: &[Digest]) -> Vec<Json> {
        let entries = self.entries.lock();
        let own = entries.iter().filter(|entry| entry.owner.is_some_and(|it| owners.contains(&it)));
        own.filter_map(|entry| entry.id.clone()).collect()
    }

    pub fn watched(&self) -> Vec<Watched> {
        self.entries.lock().iter().filter_map(|entry| entry.watched()).collect()
    }
}

fn add(entries: &mut VecDeque<Arc<Entry>>, entry: Entry) -> Arc<Entry> {
    let is_own = |other: &Arc<Entry>| other.owner == entry.owner;
    let has_full_share = entries.iter().filter(|it| is_own(it)).count() >= MAX_TASKS_OF_OWNER;
    if has_full_share || entries.len() >= MAX_TASKS {
        let candidates = entries.iter().enumerate().filter(|(_, it)| !has_full_share || is_own(it));
        let least_needed = candidates.min_by_key(|(_, it)| it.watched.lock().is_some());
        least_needed.map(|(index, _)| index).map(|index| entries.remove(index));
    }
    let entry = Arc::new(entry);
    entries.push_back(entry.clone());
    entry
}
