//! The published servers, each set up as its users would.

use custody_e2e::python;

use super::super::sessions::playwright_args;
use super::super::*;

/// A server that a client or a gateway can use.
pub struct Upstream {
    /// An entry of `upstreams`. A client understands its `command`, `args`, `env` and `url` too.
    pub config: Value,
    _process: Option<Server>,
}

impl Upstream {
    fn child(config: Value) -> Self {
        Self { config, _process: None }
    }

    fn listening(name: &str, server: Server) -> Self {
        Self { config: json!({"name": name, "url": server.url("/mcp")}), _process: Some(server) }
    }

    fn with(mut self, key: &str, value: Value) -> Self {
        self.config[key] = value;
        self
    }

    pub fn name(&self) -> &str {
        self.config["name"].as_str().unwrap()
    }
}

pub fn everything(_: &Site) -> Upstream {
    Upstream::child(node_upstream("everything", json!([package("server-everything")])))
}

pub fn remote_everything(_: &Site) -> Upstream {
    Upstream::listening("everything", everything_over_http()).with("roots", true.into())
}

/// It is given no directory, so it allows only what the client's roots name.
pub fn filesystem(_: &Site) -> Upstream {
    Upstream::child(node_upstream("files", json!([package("server-filesystem")])))
}

/// A gateway over HTTP passes on its clients' roots only if it is told to.
pub fn filesystem_with_roots(site: &Site) -> Upstream {
    filesystem(site).with("roots", true.into())
}

pub fn memory(site: &Site) -> Upstream {
    let program = "e2e/peers/memory/node_modules/@modelcontextprotocol/server-memory/dist/index.js";
    let env = json!({"MEMORY_FILE_PATH": site.path(super::WORKSPACE).join("memory.jsonl")});
    Upstream::child(node_upstream("memory", json!([repository(program)]))).with("env", env)
}

pub fn git(_: &Site) -> Upstream {
    // With a fixed date, a commit has the same hash in every run.
    let date = "2020-01-01T00:00:00 +0000";
    let path = installed("git-program/bin");
    let env = json!({"PATH": path, "GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date});
    let command = installed("git/bin/mcp-server-git");
    Upstream::child(json!({"name": "git", "command": command, "args": [], "env": env}))
}

/// It names files relative to the client's root.
pub fn playwright(site: &Site) -> Upstream {
    Upstream::child(node_upstream("browser", playwright_args(site).into()))
        .with("roots", true.into())
}

pub fn fastmcp_2(_: &Site) -> Upstream {
    Upstream::listening("shop", Server::start(&mut python("fastmcp-2/server.py")))
}

pub fn fastmcp_4(_: &Site) -> Upstream {
    Upstream::listening("shop", Server::start(&mut python("fastmcp-4/server.py")))
}
