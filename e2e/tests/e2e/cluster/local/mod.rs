//! Tests in which pods reach servers of the test, or the test keeps calling while pods are replaced.
//! Only `e2e/local-cluster` shares its network in that way.

mod container;
mod keeping;
mod load;
mod monitoring;
mod outage;
mod portal;
mod relay;
mod rolling;
mod sso;
