//! The Kubernetes operator: one reconciler for each of Custody's resources.
