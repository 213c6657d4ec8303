//! Infrastructure that every Custody process shares: HTTP, TLS, durable files, object storage and
//! metrics.

pub mod files;
pub mod host;
pub mod http;
pub mod logging;
pub mod metrics;
pub mod net;
pub mod objects;
pub mod oidc;
pub mod text;
pub mod throttle;
