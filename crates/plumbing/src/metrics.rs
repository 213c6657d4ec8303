//! Prometheus metrics.
//!
//! A metric is a `static` beside the code that counts it, made by one of the functions here. Its
//! name starts with `custody_`, and no caller chooses the value of a label.

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use prometheus::core::Collector;
use prometheus::{GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, Opts, TextEncoder};

/// From a disk sync to a slow tool, in seconds.
const DURATION_BUCKETS: [f64; 14] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0, 300.0];

/// Registers a counter.
pub fn counter(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    register(IntCounterVec::new(Opts::new(name, help), labels))
}

/// Registers a gauge.
pub fn gauge(name: &str, help: &str, labels: &[&str]) -> GaugeVec {
    register(GaugeVec::new(Opts::new(name, help), labels))
}

/// Registers a histogram of durations in seconds.
pub fn durations(name: &str, help: &str, labels: &[&str]) -> HistogramVec {
    let options = HistogramOpts::new(name, help).buckets(DURATION_BUCKETS.into());
    register(HistogramVec::new(options, labels))
}

fn register<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    let metric = metric.expect("the names of a metric and its labels are valid");
    prometheus::register(Box::new(metric.clone())).expect("a metric is registered once");
    metric
}

/// Serves this process's metrics at `/metrics`.
pub fn router() -> Router {
    Router::new().route("/metrics", get(async || render()))
}

fn render() -> Result<String, (StatusCode, String)> {
    let text = TextEncoder::new().encode_to_string(&prometheus::gather());
    text.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}
