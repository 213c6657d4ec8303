//! The gateway's metrics. A label never holds text that a caller chose.

use std::sync::LazyLock;
use std::time::Duration;

use custody_evidence::Time;
use custody_evidence::receipt::Status;
use custody_plumbing::metrics::{counter, durations, gauge};
use custody_protocol::upstream::{Health, Tool};
use prometheus::{GaugeVec, HistogramVec, IntCounterVec};

const NO_LABELS: [&str; 0] = [];

static CALLS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter("custody_gateway_calls_total", "Calls, by how they ended.", &["tool", "status"])
});
static CALL_SECONDS: LazyLock<HistogramVec> = LazyLock::new(|| {
    durations("custody_gateway_call_seconds", "Time from a call's arrival to its answer.", &[])
});
static REFUSALS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter("custody_gateway_refusals_total", "Requests refused without a receipt.", &["reason"])
});
static DISAGREEMENTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let help = "Calls on which the candidate policy disagrees, by what it would decide.";
    counter("custody_gateway_candidate_disagreements_total", help, &["tool", "decision"])
});
static UPSTREAM_UP: LazyLock<GaugeVec> = LazyLock::new(|| {
    gauge("custody_gateway_upstream_up", "Whether an upstream answers.", &["upstream"])
});
static OUTBOX: LazyLock<GaugeVec> = LazyLock::new(|| {
    gauge("custody_gateway_outbox_receipts", "Stored entries that the log has not taken.", &[])
});
static OUTBOX_AGE: LazyLock<GaugeVec> = LazyLock::new(|| {
    gauge("custody_gateway_outbox_oldest_seconds", "Age of the oldest unlogged entry.", &[])
});

pub fn call(tool: Option<&Tool>, status: Status, took: Duration) {
    CALLS.with_label_values(&[name(tool), status.as_str()]).inc();
    CALL_SECONDS.with_label_values(&NO_LABELS).observe(took.as_secs_f64());
}

pub fn refusal(reason: &'static str) {
    REFUSALS.with_label_values(&[reason]).inc();
}

pub fn candidate_disagreement(tool: Option<&Tool>, decision: &'static str) {
    DISAGREEMENTS.with_label_values(&[name(tool), decision]).inc();
}

pub fn upstreams(health: &[Health]) {
    UPSTREAM_UP.reset();
    for upstream in health {
        UPSTREAM_UP.with_label_values(&[&upstream.name]).set(upstream.problem.is_none().into());
    }
}

pub fn outbox(entries: u64, oldest: Option<Time>) {
    OUTBOX.with_label_values(&NO_LABELS).set(entries as f64);
    OUTBOX_AGE
        .with_label_values(&NO_LABELS)
        .set(oldest.map_or(0.0, |time| Time::now().since(time).as_secs_f64()));
}

fn name(tool: Option<&Tool>) -> &str {
    tool.map_or("unknown", |tool| &tool.name)
}
