//! Sets up logging to stderr. Standard output is left to what a command prints, or to a protocol.

use std::env;
use std::io::{self, IsTerminal};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

/// The variable that asks for one JSON object a line, with the value `json`.
pub const FORMAT_VARIABLE: &str = "CUSTODY_LOG_FORMAT";

/// Sends `tracing` events to stderr, at the levels that `RUST_LOG` names or else from `info` up.
///
/// Lines are JSON in a pod and text elsewhere, unless [`FORMAT_VARIABLE`] says which.
pub fn init() {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into());
    let logger =
        tracing_subscriber::fmt().with_env_filter(filter.from_env_lossy()).with_writer(io::stderr);
    // Otherwise a line that cannot be written is reported on stderr, which panics if that is closed.
    let logger = logger.log_internal_errors(false);
    let in_a_pod = || env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    if env::var_os(FORMAT_VARIABLE).map_or_else(in_a_pod, |format| format == "json") {
        logger.json().flatten_event(true).with_span_list(false).init();
    } else {
        logger.with_target(false).with_ansi(io::stderr().is_terminal()).init();
    }
}
