//! A log server under test, and a client that remembers every proof and head that it got.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;

use custody_e2e::{Run, Server, WAIT_TIMEOUT, custody, eventually, free_port};
use custody_evidence::head::TreeHead;
use custody_evidence::merkle::Frontier;
use custody_evidence::{Digest, PrivateKey, Secret};
use custody_log_client::{AppendError, Leaf, Log, LogReader, RemoteLog, RemoteOptions, logfile};
use tempfile::TempDir;

pub const TOKEN: &str = "log-token";

pub fn leaves(numbers: Range<u64>) -> Vec<Leaf> {
    numbers.map(|number| Digest::of(number.to_be_bytes()).into()).collect()
}

pub struct TestLog {
    dir: TempDir,
    pub key: PrivateKey,
    /// The log's port, which stays the same through restarts.
    pub port: u16,
    /// The flags that say where the log is.
    pub storage: String,
    pub env: Vec<(String, String)>,
}

impl TestLog {
    /// A log in a file.
    pub fn new() -> Self {
        let setup = Self {
            dir: TempDir::new().unwrap(),
            key: PrivateKey::generate(),
            port: free_port(),
            storage: "--file volume/log.jsonl".to_owned(),
            env: vec![("TOKEN".into(), TOKEN.into())],
        };
        fs::write(setup.path("log.key"), setup.key.to_pem().expose()).unwrap();
        fs::write(setup.path("log.pub"), setup.key.public().to_pem()).unwrap();
        fs::write(setup.path("witness.key"), PrivateKey::generate().to_pem().expose()).unwrap();
        setup
    }

    /// From now on the log is in this database.
    pub fn use_database(&mut self, url: &str) {
        self.storage = "--db-env DATABASE".to_owned();
        self.env.push(("DATABASE".into(), url.into()));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/", self.port)
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = custody();
        command.args(line.split_whitespace()).current_dir(&self.dir).envs(self.env.clone());
        command
    }

    pub fn admin(&self, line: &str) -> String {
        self.command(&format!("log-admin {} {line}", self.storage)).ok()
    }

    pub fn import(&self, leaves: &[Leaf]) {
        let mut text = Vec::new();
        leaves.iter().for_each(|leaf| logfile::write_line(leaf, &mut text));
        fs::write(self.path("import.jsonl"), text).unwrap();
        self.admin("import --file import.jsonl --log-id example.com/log");
    }

    pub fn start(&self, flags: &str) -> Server {
        self.start_on(self.port, flags)
    }

    pub fn start_on(&self, port: u16, flags: &str) -> Server {
        let fixed = "--key log.key --token-env TOKEN --log-id example.com/log";
        let line = format!("log {} {fixed} --port {port} {flags}", self.storage);
        Server::start_after(&mut self.command(&line), "listens on")
    }

    pub fn reader(&self) -> LogReader {
        LogReader::new(self.url().parse().unwrap(), Some(Secret::new(TOKEN))).unwrap()
    }

    pub fn writer(&self) -> Writer {
        self.writer_to(&self.url(), TOKEN)
    }

    pub fn writer_to(&self, url: &str, token: &str) -> Writer {
        let options = RemoteOptions {
            url: url.parse().unwrap(),
            token: Some(Secret::new(token.trim())),
            keys: vec![self.key.public()],
            log_id: None,
            hash_only: true,
            timeout: WAIT_TIMEOUT,
        };
        Writer { log: RemoteLog::new(options).unwrap(), placed: Vec::new(), heads: Vec::new() }
    }
}

pub struct Writer {
    pub log: RemoteLog,
    pub placed: Vec<(u64, Digest)>,
    heads: Vec<TreeHead>,
}

impl Writer {
    pub async fn try_append(
        &mut self,
        leaves: &[Leaf],
        retry_from: Option<u64>,
    ) -> Result<(), AppendError> {
        let proofs = self.log.append(leaves, retry_from).await?;
        self.placed.extend(
            proofs.iter().zip(leaves).map(|(proof, leaf)| (proof.inclusion.leaf_index, leaf.hash)),
        );
        self.heads.push(TreeHead::read(&proofs[0].tree_head).unwrap());
        Ok(())
    }

    /// Tries again for as long as the log is down, as a gateway does. A refusal fails the test.
    pub async fn append(&mut self, leaves: &[Leaf]) {
        let (from, mut retry_from) = (self.heads.last().map_or(0, |head| head.tree_size), None);
        eventually("the log takes the leaves", async || {
            match self.try_append(leaves, retry_from).await {
                Ok(()) => Some(()),
                Err(AppendError::Down(_)) => {
                    retry_from = Some(from);
                    None
                }
                Err(error) => panic!("{error}"),
            }
        })
        .await;
    }
}

/// Checks that each acknowledged leaf is where it was said to be, and that every head that was
/// ever signed, checkpoints included, is a head of the one stored history. Returns its size.
pub async fn assert_one_history(log: &LogReader, writers: &[&Writer]) -> usize {
    let checkpoints = log.checkpoints(None).await.unwrap().into_iter().map(|signed| signed.head);
    let mut heads: Vec<_> = checkpoints.chain([log.head().await.unwrap().head]).collect();
    let mut stored = Vec::new();
    while (stored.len() as u64) < heads.last().unwrap().tree_size {
        stored.extend(log.leaves(stored.len() as u64, 10_000).await.unwrap().leaves);
    }
    for (index, hash) in writers.iter().flat_map(|writer| &writer.placed) {
        assert_eq!(stored.get(*index as usize), Some(hash), "the leaf acknowledged at {index}");
    }
    heads.extend(writers.iter().flat_map(|writer| writer.heads.clone()));
    heads.sort_by_key(|head| head.tree_size);
    let mut tree = Frontier::default();
    for head in heads {
        stored[tree.size() as usize..head.tree_size as usize]
            .iter()
            .for_each(|leaf| tree.push(*leaf));
        assert_eq!(head.root_hash, tree.root(), "the head of size {}", head.tree_size);
    }
    stored.len()
}
