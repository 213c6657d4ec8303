//! What every Custody process needs from its host: HTTP, TLS, durable files, Postgres, metrics.
