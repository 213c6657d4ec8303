//! A gateway's own log file, signed by the gateway's key.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use custody_evidence::head::Proof;
use custody_evidence::{PrivateKey, PublicKey};
use custody_log_client::{AppendError, Leaf, Log, NewestHead, SignedHead};

use crate::Result;
use crate::signer::Signer;
use crate::storage::file::FileStorage;
use crate::tree::{Request, Tree, TreeOptions};

/// A log in a file. Several processes on one machine may share it.
pub struct LocalLog {
    tree: Tree,
    key: PublicKey,
    newest: NewestHead,
}

impl LocalLog {
    /// Opens the log at `path`, and creates it if it is missing.
    pub async fn open(path: &Path, key: PrivateKey) -> Result<Self> {
        let public = key.public();
        let tree = Tree::start(TreeOptions {
            name: "local".to_owned(),
            log_id: None,
            storage: Arc::new(FileStorage::open(path).await?),
            signer: Arc::new(Signer::local(key)),
            ledger: None,
            published: None,
        });
        Ok(Self { tree, key: public, newest: NewestHead::default() })
    }
}

#[async_trait]
impl Log for LocalLog {
    fn wants_text(&self) -> bool {
        true
    }

    async fn append(
        &self,
        leaves: &[Leaf],
        retry_from: Option<u64>,
    ) -> Result<Vec<Proof>, AppendError> {
        let request = Request {
            leaves: leaves.to_vec(),
            known: self.newest.get(),
            retry_from,
            ..Request::default()
        };
        let appended = self.tree.append(request).await?;
        let proofs = appended.proofs(leaves.iter().map(|leaf| leaf.hash))?;
        self.newest.advance(appended.head);
        Ok(proofs)
    }

    async fn size(&self) -> Result<u64, AppendError> {
        Ok(self.tree.head(None).await?.head.tree_size)
    }

    fn newest_head(&self) -> Option<SignedHead> {
        self.newest.get()
    }

    fn remember(&self, signed: SignedHead) {
        if signed.head.log.is_none() && signed.is_signed_by(&[self.key]) {
            self.newest.advance(signed);
        }
    }
}
