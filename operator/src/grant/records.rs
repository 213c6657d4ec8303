//! Writes what is remembered of a grant after it is deleted: its [`super::tombstone`], and its
//! entry in the [`super::ledger`].
//!
//! Both are kept beside its policy, in ConfigMaps without an owner. A record counts from the moment
//! that it is noted here.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use custody_api::names::component;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;

use crate::apply;
use crate::fault::Fault;
use crate::kinds::Key;
use crate::render::Manifest;
use crate::runtime::Context;

const FLUSH_EVERY: Duration = Duration::from_secs(1);

/// The records that the cache does not show yet, by their ConfigMap.
#[derive(Default)]
pub struct Unwritten {
    pub(super) records: Mutex<HashMap<Key, Record>>,
    pub(super) urgent: Notify,
}

#[derive(Clone)]
pub(super) struct Record {
    pub policy: Key,
    pub component: &'static str,
    pub data: BTreeMap<String, String>,
}

/// Writes tombstones at once, and the other records once a second.
pub async fn keep_flushing(context: &Context) {
    loop {
        tokio::time::timeout(FLUSH_EVERY, context.unwritten.urgent.notified()).await.ok();
        flush(context).await;
    }
}

/// Writes the records that the cache does not show, and forgets those that it does.
pub async fn flush(context: &Context) {
    let due = {
        let mut records = context.unwritten.records.lock();
        records.retain(|place, record| {
            let stored = context.config_maps.get(place);
            let stored = stored.as_ref().and_then(|object| object.data.as_ref());
            record.data.retain(|entry, _| stored.is_none_or(|stored| !stored.contains_key(entry)));
            !record.data.is_empty()
        });
        records.clone()
    };
    for (place, record) in due {
        if let Err(fault) = write(context, &place, record).await {
            tracing::warn!(%fault, "cannot write a record of grants, and will try again");
        }
    }
}

/// Adds `record` to the ConfigMap at `place`.
pub(super) async fn write(context: &Context, place: &Key, record: Record) -> Result<(), Fault> {
    let Record { policy, component, data } = record;
    let written = if context.config_maps.get(place).is_some() {
        apply::merge(context, place, json!({"data": data})).await.map(drop)
    } else {
        let body = json!({"data": data, "immutable": component == component::TOMBSTONE});
        let manifest = Manifest::new(place.clone(), &policy, component, body);
        apply::create_unless_present(context, &manifest).await
    };
    match written {
        // Its namespace is gone, and the policy with it.
        Err(fault) if fault.has_code(404) => {
            context.unwritten.records.lock().remove(place);
            Ok(())
        }
        written => written,
    }
}
