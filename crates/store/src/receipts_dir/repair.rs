//! Writes again, from the store, the files that a power cut has left missing or incomplete.

use std::collections::HashSet;

use custody_evidence::Json;
use custody_plumbing::files;
use uuid::Uuid;

use super::{CallFile, Journal, Part, ReceiptsDir, journal, remove_if_present};
use crate::session::blocking;
use crate::{Database, Entry, Filter, Kind, Order, Query, Reader, Records, Result};

impl ReceiptsDir {
    /// Repairs the files in the journals of gateways that have crashed. Returns those journals,
    /// which still need [`Journal::finish`].
    pub async fn repair(&self, store: &Database) -> Result<Vec<Journal>> {
        let (store, mut journals) = (store.as_ref(), Vec::new());
        for path in journal::list(self)? {
            let Some(journal) = Journal::adopt(self, path)? else { continue };
            let in_flight: HashSet<_> = store.in_flight().await?.iter().map(|it| it.id).collect();
            let (dir, mut damaged) = (self.clone(), journal.files());
            let checking = blocking(move || {
                damaged.retain(|file| !dir.is_whole(*file));
                Ok(damaged)
            });
            let damaged = checking.await?;
            if !damaged.is_empty() {
                tracing::info!("repairing {} file(s) in {}", damaged.len(), self.0.display());
            }
            for file in damaged {
                // Whoever gives such a call its receipt writes the salts, perhaps at this moment.
                let is_left_to_recovery = file.part == Part::Salts
                    && in_flight.contains(&file.id)
                    && store.get(file.id).await?.is_none();
                if !is_left_to_recovery {
                    self.restore(store, file).await?;
                }
            }
            journals.push(journal);
        }
        Ok(journals)
    }

    /// Each file is one JSON object, so one that is cut short or has a block of zeros does not parse.
    fn is_whole(&self, file: CallFile) -> bool {
        files::read(self.path(file)).is_ok_and(|text| Json::parse(text).is_ok())
    }

    async fn restore(&self, store: &Reader, file: CallFile) -> Result<()> {
        let entry = entry_of(store, file).await?;
        match (file.part, entry) {
            (_, None) => return self.remove_leftovers(file),
            (Part::Salts, Some(_)) => {
                let salts = store.salts(file.id).await?;
                salts.map_or(Ok(()), |salts| self.write_salts(file.id, &salts))?;
            }
            (_, Some(entry)) => match entry.into_bundle() {
                Some(bundle) => self.write_bundle(file, bundle)?,
                // It is still in the outbox, and gets its file when it is logged.
                None => return Ok(remove_if_present(&self.path(file)).map(drop)?),
            },
        }
        // A prune removes a call from the store first, and may have looked for this file too early.
        match entry_of(store, file).await? {
            Some(_) => Ok(()),
            None => self.remove_leftovers(file),
        }
    }

    /// A prune finds calls by reading their bundles, so it has missed the files of a damaged one.
    fn remove_leftovers(&self, file: CallFile) -> Result<()> {
        remove_if_present(&self.path(file))?;
        if file.part == Part::Receipt {
            remove_if_present(&self.path(Part::Salts.of(file.id)))?;
        }
        Ok(())
    }
}

async fn entry_of(store: &Reader, CallFile { part, id }: CallFile) -> Result<Option<Entry>> {
    match part {
        Part::Authorization => authorization_of(store, id).await,
        Part::Receipt | Part::Salts => store.get(id).await,
    }
}

async fn authorization_of(store: &Reader, id: Uuid) -> Result<Option<Entry>> {
    let filter = Filter { id: Some(id), kind: Some(Kind::Authorization), ..Filter::default() };
    let query = Query { filter, order: Order::NewestFirst, cursor: None, limit: 1 };
    Ok(store.page(&query).await?.entries.pop())
}
