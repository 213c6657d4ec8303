//! The baseline: nginx as a plain reverse proxy, with two workers, no access log and keep-alive.

use std::net::TcpStream;
use std::process::Command;

use custody_e2e::{Server, free_port, installed, wait_until};
use tempfile::TempDir;

use crate::calls::CallSpec;
use crate::load::Load;

pub struct Nginx {
    server: Server,
    port: u16,
    _dir: TempDir,
}

impl Nginx {
    pub fn start(upstream: u16) -> anyhow::Result<Self> {
        let (dir, port) = (TempDir::new()?, free_port());
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path .;"))
            .concat();
        let config = format!(
            r#"daemon off; worker_processes 2; pid nginx.pid; error_log stderr; events {{}}
            http {{
                access_log off; keepalive_requests 1000000000; {temporary}
                upstream tools {{ server 127.0.0.1:{upstream}; keepalive 128; keepalive_requests 1000000000; }}
                server {{
                    listen 127.0.0.1:{port} reuseport;
                    location / {{ proxy_pass http://tools; proxy_http_version 1.1; proxy_set_header Connection ""; }}
                }}
            }}"#
        );
        std::fs::write(dir.path().join("nginx.conf"), config)?;
        let mut command = Command::new(installed("nginx/usr/sbin/nginx"));
        let server =
            Server::spawn(command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(dir.path()));
        wait_until("nginx listens", || TcpStream::connect(("127.0.0.1", port)).ok());
        Ok(Self { server, port, _dir: dir })
    }

    /// The standard call through nginx, with a token as short as a cluster's.
    pub fn load(&self) -> Load {
        let request = CallSpec::default().request(&"t".repeat(64));
        Load::new(
            self.port,
            vec![request],
            |body| body.contains("succeeded"),
            vec![self.server.pid()],
        )
    }
}
