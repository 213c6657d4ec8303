//! Writes the records that outlive a grant: its tombstone and its start time.
//!
//! Both are kept in the policy's namespace, in ConfigMaps without an owner reference. A record takes
//! effect as soon as it is queued.

use std::collections::BTreeMap;
use std::time::Duration;

use custody_api::names::component;
use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::apply;
use crate::error::Result;
use crate::object_key::ObjectKey;
use crate::render::Manifest;
use crate::runtime::Context;

const FLUSH_INTERVAL: Duration = Duration::from_secs(1);
const CONCURRENT_WRITES: usize = 8;

/// Entries to add to one ConfigMap.
#[derive(Clone)]
pub struct Record {
    pub policy: ObjectKey,
    pub component: &'static str,
    pub data: BTreeMap<String, String>,
}

/// Writes tombstones at once, and start times once a second.
pub async fn flush_records_forever(context: &Context) {
    loop {
        tokio::time::timeout(FLUSH_INTERVAL, context.grant_state.flush_now.notified()).await.ok();
        flush_records(context).await;
    }
}

/// Writes the queued records that the cache does not show, and drops those that it does.
pub async fn flush_records(context: &Context) {
    let due = {
        let mut pending = context.grant_state.pending_records.lock();
        pending.retain(|key, record| {
            let stored = context.config_maps.get(key);
            let stored = stored.as_ref().and_then(|object| object.data.as_ref());
            record.data.retain(|entry, _| stored.is_none_or(|stored| !stored.contains_key(entry)));
            !record.data.is_empty()
        });
        pending.clone()
    };
    let write_or_warn = |(key, record)| async move {
        if let Err(error) = write(context, &key, record).await {
            tracing::warn!(fault = %error, "cannot write a record of grants, and will try again");
        }
    };
    stream::iter(due).for_each_concurrent(CONCURRENT_WRITES, write_or_warn).await;
}

/// Adds `record` to the ConfigMap at `key`.
pub async fn write(context: &Context, key: &ObjectKey, record: Record) -> Result<()> {
    let Record { policy, component, data } = record;
    let written = if context.config_maps.get(key).is_some() {
        apply::merge(context, key, json!({"data": data})).await.map(drop)
    } else {
        let body = json!({"data": data, "immutable": component == component::TOMBSTONE});
        let manifest = Manifest::new(key.clone(), &policy, component, body);
        apply::create_unless_present(context, &manifest).await
    };
    match written {
        // Its namespace has been deleted, and the policy with it.
        Err(error) if error.has_code(404) => {
            context.grant_state.pending_records.lock().remove(key);
            Ok(())
        }
        written => written,
    }
}
