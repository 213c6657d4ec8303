//! Drops the recorded start of a grant that has been gone for a year.
//!
//! Until then a backup or a repository may well bring the grant back, and its `ttl` must not start
//! again. A ledger's entry is the start, followed by the time since which the grant has been missing.
//! Tombstones are never dropped.

use std::collections::BTreeMap;
use std::time::Duration;

use custody_api::names::{component, label};
use custody_evidence::Time;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::json;

use super::creation_times::grant_of;
use crate::apply;
use crate::object_key::Kind;
use crate::runtime::Context;

const RETENTION: Duration = Duration::from_secs(365 * 24 * 60 * 60);
const INTERVAL: Duration = Duration::from_secs(60 * 60);

/// Goes through every ledger once an hour. The caches must be filled.
pub async fn expire_records_forever(context: &Context) {
    let is_ledger = |it: &ConfigMap| {
        it.labels().get(label::COMPONENT).is_some_and(|it| it == component::LEDGER)
    };
    let exists =
        |entry: &str| grant_of(entry).is_some_and(|key| context.grants.get(&key).is_some());
    loop {
        for ledger in context.config_maps.filter(is_ledger) {
            let data = ledger.data.iter().flatten();
            let changed = data.filter_map(|(entry, value)| {
                Some((entry, change(value, exists(entry), Time::now())?))
            });
            let changed: BTreeMap<_, _> = changed.collect();
            let key = Kind::ConfigMap.key_of(&ledger.metadata);
            if !changed.is_empty()
                && let Err(error) = apply::merge(context, &key, json!({"data": changed})).await
            {
                tracing::warn!(fault = %error, "cannot drop old records of grants");
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

/// The new value of an entry, if it needs one. `Some(None)` removes it.
fn change(value: &str, grant_exists: bool, now: Time) -> Option<Option<String>> {
    let (start, missing_since) = value.split_once(' ').unwrap_or((value, ""));
    match (grant_exists, missing_since.parse::<Time>()) {
        (true, Ok(_)) => Some(Some(start.to_owned())),
        (true, Err(_)) => None,
        (false, Ok(since)) => (since.plus(RETENTION) <= now).then_some(None),
        (false, Err(_)) => Some(Some(format!("{start} {now}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_goes_a_year_after_its_grant_unless_that_comes_back() {
        let (start, gone) = (Time::from_millis(0).to_string(), Time::now());
        let late = gone.plus(RETENTION);
        assert_eq!(change(&start, true, late), None);
        let marked = change(&start, false, gone).unwrap().unwrap();
        assert_eq!(change(&marked, false, late.minus(INTERVAL)), None);
        assert_eq!(change(&marked, true, late), Some(Some(start)));
        assert_eq!(change(&marked, false, late), Some(None));
    }
}
