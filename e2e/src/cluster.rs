//! A namespace of its own for each test on the cluster.

use std::path::PathBuf;
use std::process::{self, Command};
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::{env, fs, thread};

use custody_evidence::encoding::from_base64;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Agent, Run, Server, WAIT_TIMEOUT, custody, repository, wait_until};

/// Where pods reach a server that a test has started, on `e2e/local-cluster`.
pub const TEST_HOST: &str = "10.244.0.1";

/// The namespace of the operator's Helm release, which is named `custody`.
pub const OPERATOR_NAMESPACE: &str = "custody-system";

static OPERATOR: RwLock<()> = RwLock::new(());

/// A test's lock on the operator, which all tests share.
pub enum OperatorLock {
    /// Other tests run beside this one.
    Shared(RwLockReadGuard<'static, ()>),
    /// No other test runs, so this one may stop or reinstall the operator, if it then restores it.
    Exclusive(RwLockWriteGuard<'static, ()>),
}

/// A namespace under Pod Security "restricted". Dropping it deletes it, after showing its state if
/// the test has failed.
pub struct Namespace {
    /// Its name.
    pub name: String,
    dir: TempDir,
    forwards: Mutex<Vec<Server>>,
    _lock: Option<OperatorLock>,
}

/// `kubectl` with the words of `line` as its arguments.
pub fn kubectl(line: &str) -> Command {
    let mut command = Command::new("kubectl");
    command.args(line.split_whitespace());
    command
}

/// Sets the number of the operator's replicas. For none, it waits until they are gone.
#[track_caller]
pub fn scale_operator(replicas: u32) {
    let in_system = |line: &str| kubectl(&format!("--namespace {OPERATOR_NAMESPACE} {line}")).ok();
    in_system(&format!("scale deployment/custody-operator --replicas={replicas}"));
    wait_until("the operator is gone", || {
        (replicas > 0 || in_system("get pods -o name").is_empty()).then_some(())
    });
}

/// The image with the `custody` program.
pub fn image() -> String {
    env::var("CUSTODY_IMAGE").expect("e2e/with-cluster starts these tests")
}

impl Namespace {
    /// Makes a namespace whose name starts with `name`.
    pub fn new(name: &str) -> Self {
        let lock = OPERATOR.read().unwrap_or_else(PoisonError::into_inner);
        Self::make(name, Some(OperatorLock::Shared(lock)))
    }

    /// As [`Self::new`], once no other test is running.
    pub fn alone(name: &str) -> Self {
        let lock = OPERATOR.write().unwrap_or_else(PoisonError::into_inner);
        Self::make(name, Some(OperatorLock::Exclusive(lock)))
    }

    /// A further namespace for the same test.
    pub fn sibling(&self, name: &str) -> Self {
        Self::make(name, None)
    }

    fn make(name: &str, lock: Option<OperatorLock>) -> Self {
        let name = format!("{name}-{}", process::id());
        let metadata =
            json!({"name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
        let manifest = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        kubectl("create -f -").input(manifest.to_string()).ok();
        let dir = TempDir::new().expect("a temporary directory can be made");
        Self { name, dir, forwards: Mutex::default(), _lock: lock }
    }

    /// A path in the test's own directory, in which its commands run.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// `kubectl` in this namespace.
    pub fn kubectl(&self, line: &str) -> Command {
        let mut command = kubectl(&format!("--namespace {} {line}", self.name));
        command.current_dir(&self.dir);
        command
    }

    /// `custody` in the test's directory, with the words of `line` and no namespace.
    pub fn offline(&self, line: &str) -> Command {
        let mut command = custody();
        command.args(line.split_whitespace()).current_dir(&self.dir);
        command
    }

    /// `custody` in this namespace.
    pub fn custody(&self, line: &str) -> Command {
        self.offline(&format!("{line} --namespace {}", self.name))
    }

    /// Applies manifests.
    #[track_caller]
    pub fn apply(&self, yaml: &str) {
        self.kubectl("apply -f -").input(yaml).ok();
    }

    /// Applies files under `examples/`, such as `refunds/log.yaml`, in this order.
    #[track_caller]
    pub fn apply_examples(&self, files: &[&str]) {
        self.apply(&files.iter().map(|file| example(file)).collect::<Vec<_>>().join("\n---\n"));
    }

    /// Merges `patch` into an object such as `custodypolicy/refunds`, which more flags may follow.
    #[track_caller]
    pub fn patch(&self, object: &str, patch: &Value) {
        self.kubectl(&format!("patch {object} --type=merge -p")).arg(patch.to_string()).ok();
    }

    /// An object, or a list of them.
    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        let text = self.kubectl(&format!("get {object} -o json")).ok();
        serde_json::from_str(&text).expect("kubectl prints JSON")
    }

    /// The `Ready` condition of an object's current generation, or null.
    pub fn readiness(&self, object: &str) -> Value {
        let object = self.get(object);
        let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        let mut current =
            conditions.filter(|it| it["observedGeneration"] == object["metadata"]["generation"]);
        current.find(|condition| condition["type"] == "Ready").cloned().unwrap_or_default()
    }

    /// Waits until an object's `Ready` condition has this reason, and returns its message.
    #[track_caller]
    pub fn wait_for_reason(&self, object: &str, reason: &str) -> String {
        wait_until(&format!("{object} is {reason}"), || {
            let ready = self.readiness(object);
            ready["message"].as_str().filter(|_| ready["reason"] == reason).map(str::to_owned)
        })
    }

    /// Waits until the current generations of `objects` are `Ready`.
    #[track_caller]
    pub fn wait_ready(&self, objects: &str) {
        let seconds = WAIT_TIMEOUT.as_secs();
        self.kubectl(&format!("wait {objects} --for=condition=Ready --timeout={seconds}s")).ok();
    }

    /// The value of `key` in a Secret.
    #[track_caller]
    pub fn secret(&self, name: &str, key: &str) -> String {
        let secret = self.get(&format!("secret/{name}"));
        let bytes = from_base64(secret["data"][key].as_str().expect("the Secret has that key"));
        String::from_utf8(bytes.expect("a Secret holds base64")).expect("the value is text")
    }

    /// The address under which this process reaches `http://SERVICE.NAMESPACE.svc:PORT/...`. Outside
    /// the cluster's network that is a forwarded port, which ends with its pod.
    pub fn reach(&self, url: &str) -> String {
        if env::var_os("CUSTODY_LOCAL_CLUSTER").is_some() {
            return url.to_owned();
        }
        let url: reqwest::Url = url.parse().expect("the address is a URL");
        let labels: Vec<_> = url.host_str().unwrap_or_default().split('.').collect();
        let (service, namespace, port) = (labels[0], labels[1], url.port().unwrap_or(80));
        let line = format!("port-forward --namespace {namespace} service/{service} :{port}");
        let forward = Server::start(&mut kubectl(&line));
        let reached = forward.url(url.path());
        self.forwards.lock().unwrap_or_else(PoisonError::into_inner).push(forward);
        reached
    }

    /// The holder of a token grant, with nothing but its Secret.
    pub fn agent(&self, grant: &str) -> Agent {
        let secret = format!("{grant}-grant");
        Agent::new(self.reach(&self.secret(&secret, "url")), self.secret(&secret, "token"))
    }
}

/// The text of a file under `examples/`, with the image that this cluster has.
pub fn example(file: &str) -> String {
    let text = fs::read_to_string(repository("examples").join(file)).expect("the example exists");
    text.replace(concat!("custody:", env!("CARGO_PKG_VERSION")), &image())
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if thread::panicking() {
            let logs =
                "logs -l app.kubernetes.io/name=custody --prefix --tail 10 --max-log-requests 20";
            for line in ["get custody,pods -o wide", "events --types=Warning", logs] {
                eprintln!("--- kubectl {line}\n{}", self.kubectl(line).finish().stdout);
            }
            let line = format!("logs -n {OPERATOR_NAMESPACE} deployment/custody-operator");
            let log = kubectl(&line).finish().stdout;
            let ours: Vec<_> = log.lines().filter(|line| line.contains(&self.name)).collect();
            eprintln!("--- the operator\n{}", ours[ours.len().saturating_sub(10)..].join("\n"));
        }
        kubectl(&format!("delete namespace {} --wait=false", self.name)).finish();
    }
}
