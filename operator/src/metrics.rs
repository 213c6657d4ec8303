//! The operator's Prometheus metrics. No series is per grant, since there may be thousands.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use custody_api::conditions::{self, READY, reason};
use custody_evidence::Time;
use custody_plumbing::metrics::{counter, durations, gauge};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::ObjectMeta;
use prometheus::{GaugeVec, HistogramVec, IntCounterVec};

use crate::error::Error;
use crate::object_key::{Kind, ObjectKey};
use crate::runtime::Context;

const UPDATE_INTERVAL: Duration = Duration::from_secs(2);

static PASSES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter(
        "custody_operator_reconciles_total",
        "Passes over a resource, by how they ended",
        &["kind", "result"],
    )
});
static PASS_SECONDS: LazyLock<HistogramVec> = LazyLock::new(|| {
    durations("custody_operator_reconcile_seconds", "How long a pass took", &["kind"])
});
static RESOURCE_READY: LazyLock<GaugeVec> = LazyLock::new(|| {
    gauge(
        "custody_resource_ready",
        "Whether a policy, log or witness is Ready",
        &["kind", "namespace", "name"],
    )
});
static POLICY_REJECTED: LazyLock<GaugeVec> = LazyLock::new(|| {
    gauge(
        "custody_policy_rejected",
        "Whether a policy's latest edit was refused",
        &["namespace", "name"],
    )
});
static NEXT_EXPIRY: LazyLock<GaugeVec> = LazyLock::new(|| {
    gauge(
        "custody_grant_next_expiry_timestamp_seconds",
        "When the first of a policy's active grants that are not renewed ends",
        &["namespace", "policy"],
    )
});

pub fn count_pass(kind: Kind, error: Option<&Error>, took: Duration) {
    let result = match error {
        None => "ok",
        Some(error) if error.needs_retry() => "error",
        Some(_) => "blocked",
    };
    let kind = kind.to_string();
    PASSES.with_label_values(&[kind.as_str(), result]).inc();
    PASS_SECONDS.with_label_values(&[kind]).observe(took.as_secs_f64());
}

/// Keeps the gauges in step with the cached statuses.
pub async fn update_gauges_forever(context: &Context) {
    let gauges: [&GaugeVec; 3] = [&RESOURCE_READY, &POLICY_REJECTED, &NEXT_EXPIRY];
    let mut series = gauges.map(|gauge| Series { gauge, values: Values::new() });
    loop {
        let measured = [readiness(context), rejections(context), next_expiries(context)];
        series.iter_mut().zip(measured).for_each(|(series, values)| series.replace(values));
        tokio::time::sleep(UPDATE_INTERVAL).await;
    }
}

type Values = HashMap<Vec<String>, f64>;

/// The series of a gauge. They are updated one by one, since a scrape could see a reset gauge
/// empty.
struct Series {
    gauge: &'static GaugeVec,
    values: Values,
}

impl Series {
    fn replace(&mut self, values: Values) {
        for gone in self.values.keys().filter(|labels| !values.contains_key(*labels)) {
            self.gauge.remove_label_values(gone).ok();
        }
        values.iter().for_each(|(labels, value)| self.gauge.with_label_values(labels).set(*value));
        self.values = values;
    }
}

fn readiness(context: &Context) -> Values {
    let measure = |kind: Kind, metadata: &ObjectMeta, conditions: &[Condition]| {
        let ObjectKey { namespace, name, .. } = kind.key_of(metadata);
        let is_ready = conditions::is_ready(conditions, metadata.generation);
        Some((vec![kind.to_string(), namespace, name], is_ready.into()))
    };
    let policies = context.policies.filter_map(|it| {
        measure(Kind::CustodyPolicy, &it.metadata, &it.status.as_ref()?.observed.conditions)
    });
    let logs = context.logs.filter_map(|it| {
        measure(Kind::CustodyLog, &it.metadata, &it.status.as_ref()?.observed.conditions)
    });
    let witnesses = context.witnesses.filter_map(|it| {
        measure(Kind::Witness, &it.metadata, &it.status.as_ref()?.observed.conditions)
    });
    [policies, logs, witnesses].into_iter().flatten().collect()
}

fn rejections(context: &Context) -> Values {
    let values = context.policies.filter_map(|policy| {
        let ObjectKey { namespace, name, .. } = Kind::CustodyPolicy.key_of(&policy.metadata);
        let ready = conditions::find(&policy.status.as_ref()?.observed.conditions, READY)?;
        let rejected =
            [reason::POLICY_REJECTED, reason::INVALID_SPEC].contains(&ready.reason.as_str());
        Some((vec![namespace, name], rejected.into()))
    });
    values.into_iter().collect()
}

fn next_expiries(context: &Context) -> Values {
    let expiries = context.grants.filter_map(|grant| {
        let status = grant.status.as_ref().filter(|_| !grant.spec.renew)?;
        conditions::find(&status.observed.conditions, READY)
            .filter(|ready| ready.reason == reason::ACTIVE)?;
        let expiry: Time = status.expires_at.as_ref()?.parse().ok()?;
        let (namespace, policy) = grant.policy();
        Some((vec![namespace.to_owned(), policy.to_owned()], expiry.millis() as f64 / 1000.0))
    });
    let mut soonest = Values::new();
    for (policy, expiry) in expiries {
        soonest.entry(policy).and_modify(|first| *first = expiry.min(*first)).or_insert(expiry);
    }
    soonest
}
