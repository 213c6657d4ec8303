//! Custody's four Kubernetes resources, and their translation into settings.
