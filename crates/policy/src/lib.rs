//! Cedar, and a gateway's settings as plain data, without I/O.
