//! Fixtures for the unit tests of validation and rendering.

use std::sync::LazyLock;

use clap::Parser;
use custody_api::KeyRole;
use custody_evidence::{PrivateKey, Time};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Options;
use crate::keyring::Keyring;
use crate::object_key::Kind;
use crate::render::{Owner, Rendered};

pub fn yaml<T: DeserializeOwned>(text: &str) -> T {
    serde_saphyr::from_str(text).unwrap()
}

/// The resource `shop/<name>`, under an operator that was given no user to run pods as.
pub fn owner(kind: Kind, name: &str) -> Owner<'static> {
    static OPTIONS: LazyLock<Options> = LazyLock::new(|| {
        Options::parse_from([
            "operator",
            "--image=custody:1",
            "--own-namespace=system",
            "--identity=test",
        ])
    });
    Owner { key: kind.key("shop", name), uid: "uid".into(), options: &OPTIONS }
}

pub fn key(seed: u8) -> PrivateKey {
    PrivateKey::from_seed(&[seed; 32])
}

pub fn keyring(role: KeyRole) -> Keyring {
    Keyring::new(role, key(1), None, Time::from_millis(0))
}

impl Rendered {
    pub fn find(&self, kind: Kind, name: &str) -> Option<&Value> {
        let found =
            self.manifests.iter().find(|it| it.key.kind == kind && it.key.name.starts_with(name));
        found.map(|manifest| &manifest.body)
    }

    /// The pod template of the workload whose name starts with `name`.
    pub fn template(&self, name: &str) -> &Value {
        let workload = self.find(Kind::Deployment, name).or(self.find(Kind::StatefulSet, name));
        &workload.unwrap()["spec"]["template"]
    }

    pub fn arguments(&self, name: &str) -> String {
        let words: Vec<String> =
            serde_json::from_value(self.template(name)["spec"]["containers"][0]["args"].clone())
                .unwrap();
        words.join(" ")
    }
}
