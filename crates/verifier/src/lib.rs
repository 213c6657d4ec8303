//! Stateless checks of run receipts, TRACE records and agent manifests.
