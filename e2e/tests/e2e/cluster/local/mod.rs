//! Tests in which pods reach servers of the test, or the test keeps calling while pods are replaced.
//! Only `e2e/local-cluster` shares its network in that way.

mod container;
mod load;
mod monitoring;
mod outage;
mod portal;
mod relay;
mod release_upgrade;
mod rolling;
mod sso;
mod storage;

use std::process::Command;

use custody_e2e::cluster::Namespace;
use custody_e2e::{Run, repository};
use serde_json::{Value, json};

/// Makes an image from `FILE[:DEST]` arguments and loads it. Returns its full name.
fn load_image(name: &str, files: impl IntoIterator<Item = String>) -> String {
    let mut command = Command::new(repository("e2e/local-cluster"));
    command.args(["image", name]).args(files).ok().trim().to_owned()
}

/// The manifest of a log and a patch for the policy, for two replicas each on the database at `uri`.
fn use_postgres(namespace: &Namespace, uri: &str) -> (String, Value) {
    namespace.kubectl(&format!("create secret generic db-app --from-literal uri={uri}")).ok();
    let storage =
        json!({"postgres": {"urlFrom": {"secretKeyRef": {"name": "db-app", "key": "uri"}}}});
    let spec = format!("replicas: 2, storage: {storage}");
    let log = super::operator::resource("CustodyLog", "main", &spec);
    (log, json!({"replicas": 2, "store": storage}))
}
