//! The fields that say where a resource keeps its data.

use custody_settings::schema::{at_most_one_of, http_url, rule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SecretValue;

/// Where data is kept. The backend cannot be changed until the data has been migrated.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = at_most_one_of(&["volume", "postgres"]))]
pub struct Storage {
    /// Keep the data on a volume, which allows one replica. This is the default.
    pub volume: Option<Volume>,
    /// Keep the data in Postgres, which allows any number of replicas.
    pub postgres: Option<Postgres>,
}

/// A PersistentVolumeClaim. It is kept when the resource is deleted, and is used again if the
/// resource is recreated.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Volume {
    /// The size of the volume. Defaults to `10Gi`. It can grow if the StorageClass allows that.
    #[schemars(length(max = 32), transform = rule("isQuantity(self)", "must be a size such as 10Gi"))]
    pub size: Option<String>,
    /// The StorageClass of a new claim. Defaults to the cluster's default class.
    pub storage_class_name: Option<String>,
}

/// A Postgres database.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Postgres {
    /// The database's `postgres://` URL. CloudNativePG keeps it under the key `uri` of its `-app`
    /// Secret.
    pub url_from: SecretValue,
}

/// A prefix in an S3-compatible bucket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = rule(
    "has(self.accessKeyIdFrom) == has(self.secretAccessKeyFrom)",
    "set accessKeyIdFrom and secretAccessKeyFrom together",
))]
pub struct Bucket {
    /// The bucket and a prefix, as `s3://bucket/prefix`.
    #[schemars(length(max = 1024), transform = rule("self.startsWith('s3://')", "must start with s3://"))]
    pub url: String,
    /// The URL of the S3 server, if it is not AWS.
    #[schemars(transform = http_url)]
    pub endpoint: Option<String>,
    /// The region. Defaults to `us-east-1`.
    pub region: Option<String>,
    /// The access key's id. Without one, the pod's own identity is used.
    pub access_key_id_from: Option<SecretValue>,
    /// The access key's secret.
    pub secret_access_key_from: Option<SecretValue>,
}
