//! A copy of the files that a release wrote, served by the present program.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use custody_e2e::{Answer, Postgres, Run, Server, binary, custody, installed, repository};
use serde_json::{Value, json};
use tempfile::TempDir;

/// The variables with which `e2e/fixtures/generate` ran.
const VARIABLES: [(&str, &str); 2] = [
    ("LOG_TOKEN", "log-token"),
    ("CAPTURE_KEY", "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"),
];

pub struct Deployment {
    pub shop: Server,
    dir: TempDir,
    postgres: Option<Postgres>,
}

impl Deployment {
    /// Copies the fixtures, and loads their database if they have one.
    pub fn new() -> Self {
        let (dir, postgres) = (TempDir::new().unwrap(), super::super::database_server());
        let backend = if postgres.is_some() { "postgres" } else { "embedded" };
        let fixtures = repository("e2e/fixtures/0.1.0").join(backend);
        Command::new("cp").arg("-R").arg(fixtures.join(".")).arg(dir.path()).ok();
        if let Some(server) = &postgres {
            Command::new(installed("postgres/bin/psql"))
                .args(["--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file=database.sql"])
                .arg(server.url("postgres"))
                .current_dir(&dir)
                .ok();
        }
        let shop = Server::start(custody().args(["shop", "--port", "0"]));
        let (program, url) = (binary("custody"), shop.url("/mcp"));
        let connect = format!("connect --url {url} --token-file shop.token");
        let deployment = Self { shop, dir, postgres };
        deployment.write("shop.sh", format!("exec '{}' {connect}", program.display()));
        deployment.write("shop.token", "unused");
        deployment
    }

    pub fn is_on_postgres(&self) -> bool {
        self.postgres.is_some()
    }

    /// Loses the gateway's store and the log server's data, as with their disk.
    pub fn lose_data(&mut self) {
        match &mut self.postgres {
            Some(server) => *server = Postgres::start(),
            None => {
                fs::remove_dir_all(self.path("receipts")).unwrap();
                fs::remove_dir_all(self.path("log")).unwrap();
            }
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn read_json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::write(self.path(name), text).unwrap();
    }

    /// The name and text of each file that is directly in `dir`.
    pub fn files(&self, dir: &str) -> BTreeMap<String, String> {
        let entries = fs::read_dir(self.path(dir)).unwrap().map(Result::unwrap);
        let files = entries.filter(|entry| entry.path().is_file());
        let names = files.map(|entry| entry.file_name().into_string().unwrap());
        names.map(|name| (name.clone(), self.read(&format!("{dir}/{name}")))).collect()
    }

    /// `custody` with the words of `line` as its arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = custody();
        command.args(line.split_whitespace()).current_dir(&self.dir).envs(VARIABLES);
        command.envs(self.postgres.iter().map(|server| ("DATABASE_URL", server.url("postgres"))));
        command
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.command(line).ok()
    }

    /// The flags that say where the log server's data is.
    pub fn log_flags(&self) -> &'static str {
        if self.is_on_postgres() { "--db-env DATABASE_URL" } else { "--file log/log.jsonl" }
    }

    /// The public keys that verify the gateway's evidence.
    pub fn key_flags(&self) -> String {
        let log = if self.is_on_postgres() { "--log-key keys/log.pub" } else { "" };
        let signers = "--issuer-key keys/gateway.pub --principal-key keys/principal.pub";
        format!("{signers} --approval-key keys/approver.pub {log}")
    }

    /// Starts the log server. A gateway that uses it is given its new address.
    pub fn start_log(&self) -> Server {
        let flags = "--key keys/log.key --token-env LOG_TOKEN --log-id example.com/log --port 0";
        let line = format!("log {} {flags} --checkpoint-every 1", self.log_flags());
        let log = Server::start_after(&mut self.command(&line), "listens on");
        let mut config = self.read_json("gateway.json");
        if let Some(settings) = config.get_mut("log") {
            settings["url"] = log.url("/").into();
        }
        self.write("gateway.json", config.to_string());
        log
    }

    /// The result that the release gave to the recorded call `name`.
    pub fn released_answer(&self, name: &str) -> Answer {
        Answer(self.read_json(&format!("calls/{name}.json"))["result"].take())
    }

    /// Sends the recorded call `name` again, under `grant`.
    pub fn repeat(&self, name: &str, grant: &str) -> Answer {
        self.send(&self.read_json(&format!("calls/{name}.json"))["request"], grant)
    }

    pub fn refund(&self, amount: u32, order: &str) -> Answer {
        let mut request = self.read_json("calls/denied.json")["request"].take();
        request["params"]["arguments"]["amount"] = json!(amount);
        request["params"]["arguments"]["order_id"] = json!(order);
        self.send(&request, "active")
    }

    /// Runs a gateway over standard input and output for one request.
    fn send(&self, request: &Value, grant: &str) -> Answer {
        self.write("grant.json", self.read(&format!("grants/{grant}.json")));
        let output =
            self.command("gateway --config gateway.json").input(format!("{request}\n")).ok();
        let mut messages = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let mut reply = messages.find(|message| message["id"] == 1).unwrap();
        assert!(reply["result"].is_object(), "{reply}");
        Answer(reply["result"].take())
    }
}
