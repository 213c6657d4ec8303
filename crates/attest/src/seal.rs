//! Signs a segment's rows as a run receipt.

use custody_evidence::encoding::base64url;
use custody_evidence::{Digest, Json, Object, PrivateKey, object};
use custody_verifier::chain::spine;
use custody_verifier::run::{self, NotARunReceipt};
use serde::{Deserialize, Serialize};

use crate::Session;

/// The program that a receipt names as its maker.
#[derive(Clone, Copy, Debug)]
pub struct Producer {
    /// Its name.
    pub name: &'static str,
    /// Its version.
    pub version: &'static str,
}

impl Producer {
    /// This program.
    pub const CUSTODY: Self = Self { name: "custody-attest", version: env!("CARGO_PKG_VERSION") };
}

/// A summary of the latest receipt, kept in the session's state.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sealed {
    /// Its `run_id`, which is also its file's name.
    pub run_id: String,
    /// Its digest.
    pub digest: Digest,
    /// How many tool calls it records.
    pub tool_calls: usize,
    /// How many files it names.
    pub files: usize,
}

impl Sealed {
    /// The receipt's place in its project.
    pub fn path(&self) -> String {
        format!(".custody/receipts/{}.json", self.run_id)
    }

    /// `N tool calls · M files`
    pub fn counts(&self) -> String {
        let counted = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        format!("{} · {}", counted(self.tool_calls, "tool call"), counted(self.files, "file"))
    }
}

impl Session {
    /// Signs the current segment, whose journal is `rows`. `content` hashes a file of the project.
    pub fn seal(
        &mut self,
        rows: Vec<Json>,
        content: impl Fn(&str) -> Option<Digest>,
        (producer, key): (Producer, &PrivateKey),
        now: i64,
    ) -> Result<Json, NotARunReceipt> {
        let (run_id, segment) = (self.run_id(), &self.segment);
        let draft = object! {
            "receipt_type": run::RECEIPT_TYPE,
            "schema_version": run::SCHEMA_VERSION,
            "run_id": &run_id,
            "created_at": now,
            "producer": object! { "name": producer.name, "version": producer.version, "agent": self.agent.as_str() },
            "journal": object! { "event_count": segment.rows, "events": Json::Array(rows), "head_hash": &segment.head },
            "spine": self.spine(content, now),
        };
        let key_hash = Digest::of(base64url(key.public().as_bytes())).to_string();
        let key_name = format!("{}-{}", producer.name, &key_hash[..8]);
        let receipt = run::sign(draft, &format!("session-receipt-{run_id}"), &key_name, key)?;
        let (tool_calls, files) = (segment.tool_calls, segment.files.len());
        self.sealed = Some(Sealed { run_id, digest: run::digest(&receipt), tool_calls, files });
        self.segment.sealed_rows = self.segment.rows;
        Ok(receipt)
    }

    /// The spine is rebuilt for each receipt, since it holds the files' current hashes.
    fn spine(&self, content: impl Fn(&str) -> Option<Digest>, now: i64) -> Object {
        let (mut entries, mut head) = (Vec::new(), String::new());
        for (path, step) in &self.segment.files {
            let hash =
                content(path).map_or_else(|| "missing".to_owned(), |digest| digest.to_string());
            let entry = object! {
                "v": 2,
                "prev_hash": &head,
                "artifact_path": path,
                "content_hash": format!("sha256:{hash}"),
                "actor": self.agent.as_str(),
                "step_id": step,
                "model": &self.model,
                "timestamp": now,
            };
            head = spine::entry_hash(&entry).expect("the entry has every member");
            entries.push(entry.with("entry_hash", &head));
        }
        object! { "entry_count": entries.len(), "entries": entries, "head_hash": head }
    }
}
