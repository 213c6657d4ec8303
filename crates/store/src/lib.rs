//! A gateway's evidence, on SQLite or Postgres.
