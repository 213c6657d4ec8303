//! End-to-end tests and benchmarks against real clusters, servers, clients and verifiers.
