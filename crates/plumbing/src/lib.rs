//! What every Custody process needs from its host: HTTP, TLS, durable files, Postgres, metrics.

pub mod files;
pub mod host;
pub mod http;
pub mod logging;
pub mod metrics;
pub mod net;
pub mod objects;
pub mod oidc;
pub mod postgres;
pub mod text;
pub mod throttle;
