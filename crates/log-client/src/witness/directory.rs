//! Reads and writes the records in a witness's directory.

use bytes::Bytes;
use custody_evidence::published::Alarm;
use custody_evidence::{Digest, Time};
use custody_plumbing::objects::Bucket;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::WitnessError;

pub const STATE: &str = "state.json";
pub const LATEST: &str = "latest.json";
pub const ALARM: &str = "ALARM.json";
pub const PENDING: &str = "waiting.json";

/// The last head that was signed for a tree.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub tree_size: u64,
    pub root_hash: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_id: Option<String>,
}

impl State {
    pub fn tree(&self) -> (u64, Digest) {
        (self.tree_size, self.root_hash)
    }
}

/// A size that the log was seen to have, and since when the witness has waited for its checkpoint.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingSize {
    pub version: u32,
    pub tree_size: u64,
    pub since: Time,
}

/// The directory, or one within it. Writes are durable, and whole or not at all.
#[derive(Clone)]
pub struct Folder {
    bucket: Bucket,
    prefix: String,
}

impl Folder {
    pub fn new(bucket: Bucket) -> Self {
        Self { bucket, prefix: String::new() }
    }

    /// The subfolder `name`, or this folder if `name` is empty.
    pub fn within(&self, name: &str) -> Self {
        let prefix =
            if name.is_empty() { self.prefix.clone() } else { format!("{}{name}/", self.prefix) };
        Self { bucket: self.bucket.clone(), prefix }
    }

    pub fn is(&self, other: &Self) -> bool {
        self.prefix == other.prefix
    }

    pub async fn get(&self, name: &str) -> Result<Option<Bytes>, WitnessError> {
        Ok(self.bucket.get(&format!("{}{name}", self.prefix)).await?)
    }

    pub async fn put(&self, name: &str, contents: impl Into<Bytes>) -> Result<(), WitnessError> {
        Ok(self.bucket.put(&format!("{}{name}", self.prefix), contents).await?)
    }

    /// A damaged file is an error. Treating it as missing would make the witness trust the next head.
    pub async fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, WitnessError> {
        let read = self.get(name).await?.map(|text| serde_json::from_slice(&text));
        read.transpose().map_err(|error| self.damaged(name, error))
    }

    pub async fn write(
        &self,
        name: &str,
        value: &(impl Serialize + Sync),
    ) -> Result<(), WitnessError> {
        self.put(name, serde_json::to_vec_pretty(value).expect("a record is plain data")).await
    }

    pub fn damaged(&self, name: &str, cause: impl std::fmt::Display) -> WitnessError {
        let Self { bucket, prefix } = self;
        WitnessError::Invalid(format!("{bucket}/{prefix}{name} is damaged ({cause}); restore it"))
    }

    /// Writes the dated copy and then `ALARM.json`, unless that gives the same reason already.
    pub async fn raise(&self, alarm: Alarm) -> Result<(), WitnessError> {
        let existing = self.read::<Alarm>(ALARM).await.ok().flatten();
        if existing.is_some_and(|existing| existing.reason == alarm.reason) {
            return Ok(());
        }
        let stem = format!("ALARM-{}", alarm.at.to_string().replace([':', '.'], "-"));
        let (mut name, mut copies) = (format!("{stem}.json"), 1);
        while self.get(&name).await?.is_some() {
            copies += 1;
            name = format!("{stem}-{copies}.json");
        }
        self.write(&name, &alarm).await?;
        self.write(ALARM, &Alarm { checkpoint: None, ..alarm }).await
    }
}
