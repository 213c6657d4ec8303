//! A real S3-compatible server, SeaweedFS, for the length of a test.

use std::process::Command;

use custody_plumbing::objects::Bucket;
use tempfile::TempDir;

use crate::{Server, eventually, free_port, installed};

const CREDENTIALS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "custody"), ("AWS_SECRET_ACCESS_KEY", "not-a-real-secret")];

/// A server on loopback that checks signatures and has one bucket, `evidence`.
pub struct S3 {
    _server: Server,
    _dir: TempDir,
    port: u16,
}

impl S3 {
    /// Starts the server and waits until it stores objects. Needs `conda_packages seaweedfs`.
    pub async fn start() -> Self {
        let dir = TempDir::new().expect("a temporary directory can be made");
        let port = free_port();
        let mut command = Command::new(installed("seaweedfs/bin/weed"));
        command.args(["server", "-ip=127.0.0.1", "-dir=.", "-s3", "-s3.port.iceberg=0"]);
        command.args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]);
        command.args(["-master.volumeSizeLimitMB=64", "-volume.max=100", "-master.peers=none"]);
        command.arg(format!("-s3.port={port}")).arg(format!("-s3.port.grpc={}", free_port()));
        for part in ["master", "volume", "filer"] {
            command
                .args(["port", "port.grpc"].map(|kind| format!("-{part}.{kind}={}", free_port())));
        }
        let server = Server::spawn(command.envs(CREDENTIALS).current_dir(dir.path()));
        let s3 = Self { _server: server, _dir: dir, port };
        // The first write makes the bucket.
        let bucket = s3.bucket("s3://evidence");
        eventually("SeaweedFS takes a write", async || bucket.put("ready", "yes").await.ok()).await;
        s3
    }

    /// The variables with which a program reaches this server.
    pub fn env(&self) -> Vec<(String, String)> {
        let endpoint = format!("http://127.0.0.1:{}", self.port);
        let variables = CREDENTIALS.into_iter().chain([("AWS_ENDPOINT_URL", endpoint.as_str())]);
        variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// Opens a URL such as `s3://evidence/refunds`.
    pub fn bucket(&self, url: &str) -> Bucket {
        Bucket::open_with(url, self.env()).expect("the URL names a bucket")
    }
}
