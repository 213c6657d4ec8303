//! Tool servers for the tests: a set of simple tools, and a minimal gateway.

use std::sync::Arc;

use custody_evidence::{Digest, Json, Object, Secret, object};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use url::Url;

use super::{listen, object, parse};
use crate::upstream::{Request, Upstreams};
use crate::{
    AgentServer, AuthError, AuthInfo, Call, Channel, Front, Limits, Mirrors, RpcError, ToolServer,
    error_result, text_result,
};

pub const ODD_RESULT: &str = r#"{"content":[],"structuredContent":{"id":12345678901234567890},"_meta":{"x/y":1},"novel":[1.50]}"#;
pub const ECHO: &str = r#"{"name":"echo","title":"Echo","novel":1,"outputSchema":{"type":"object"},
    "inputSchema":{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}"#;

/// Tools for the tests, with a log of their calls and how they ended.
pub struct Tools {
    pub events_log: Mutex<Vec<String>>,
    /// Each permit lets one call of `wait` end.
    pub release: Semaphore,
    extra: Mutex<Vec<Json>>,
    changed: watch::Sender<()>,
}

impl Tools {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            events_log: Mutex::default(),
            release: Semaphore::new(0),
            extra: Mutex::default(),
            changed: watch::Sender::default(),
        })
    }

    pub fn count(&self, entry: &str) -> usize {
        self.events_log.lock().iter().filter(|noted| *noted == entry).count()
    }

    pub fn add(&self, name: &str) {
        self.extra
            .lock()
            .push(object! {"name": name, "inputSchema": object! {"type": "object"}}.into());
        self.changed.send_replace(());
    }

    async fn wait(&self, call: &Call) -> Object {
        call.relay.progress.iter().for_each(|progress| {
            progress.report(object! {"progress": 1, "message": &call.arguments["tag"]})
        });
        let released = call.relay.cancel.run_until_cancelled(self.release.acquire()).await;
        let entry = released.map_or("cancelled", |permit| {
            permit.unwrap().forget();
            "released"
        });
        self.events_log.lock().push(entry.into());
        text_result(call.arguments.to_compact())
    }
}

impl ToolServer for Tools {
    type Caller = ();

    const NAME: &'static str = "tools";

    async fn authenticate(&self, auth: AuthInfo<'_>) -> Result<(), AuthError> {
        match auth.bearer {
            Some("stranger") => Err(AuthError::forbidden("no such grant")),
            Some("expired") => Err(AuthError {
                reason: "sign in".into(),
                challenge: Some("Bearer realm=\"x\"".into()),
            }),
            _ => Ok(()),
        }
    }

    fn tools(&self, (): &()) -> Vec<Json> {
        let plain = ["wait", "odd", "ask", "large"]
            .map(|name| object! {"name": name, "inputSchema": object! {"type": "object"}}.into());
        let list = parse(
            r#"{"name":"list","inputSchema":{"type":"object"},"outputSchema":{"type":"array"}}"#,
        );
        [parse(ECHO), list].into_iter().chain(plain).chain(self.extra.lock().clone()).collect()
    }

    async fn call(&self, (): &(), call: Call) -> Result<Object, RpcError> {
        self.events_log.lock().push(call.name.to_string());
        Ok(match (call.name.as_str(), &call.relay.round.responses) {
            ("echo", _) => text_result(call.arguments.to_compact()).with("sawMeta", call.meta),
            ("wait", _) => self.wait(&call).await,
            ("odd", _) => object(ODD_RESULT),
            ("list", _) => object(r#"{"content":[],"structuredContent":[1]}"#),
            ("large", _) => text_result("x".repeat(100_000)),
            ("ask", None) => object(
                r#"{"resultType":"input_required","requestState":"s1","_meta":{"round":1},
                    "inputRequests":{"q":{"method":"elicitation/create","params":{"message":"Who?"}}}}"#,
            ),
            ("ask", Some(responses)) => text_result(format!(
                "{} {}",
                call.relay.round.state.unwrap(),
                responses["q"]["content"]
            )),
            _ => return Err(RpcError::invalid_params("no such tool")),
        })
    }

    fn tools_changed(&self) -> Option<watch::Receiver<()>> {
        Some(self.changed.subscribe())
    }

    fn mirrors(&self, (): &(), tool: &str) -> Mirrors {
        if tool == "echo" { Mirrors::of(&parse(ECHO)) } else { Mirrors::default() }
    }

    fn limits(&self) -> Limits {
        Limits { max_request_bytes: 10_000, max_depth: 8, ..Limits::default() }
    }
}

/// A minimal gateway. Its caller is the bearer token, and it denies any text with `privileged` in it.
pub struct FakeGateway {
    pub upstreams: Upstreams,
    pub public_url: Option<&'static str>,
}

impl FakeGateway {
    pub fn new(upstreams: Upstreams) -> Arc<Self> {
        Arc::new(Self { upstreams, public_url: None })
    }
}

impl ToolServer for FakeGateway {
    type Caller = String;

    const NAME: &'static str = "gate";

    async fn authenticate(&self, auth: AuthInfo<'_>) -> Result<String, AuthError> {
        auth.bearer.map(String::from).ok_or_else(|| AuthError::forbidden("no grant"))
    }

    fn tools(&self, _: &String) -> Vec<Json> {
        self.upstreams.tools().iter().map(|tool| tool.definition.clone()).collect()
    }

    async fn call(&self, caller: &String, mut call: Call) -> Result<Object, RpcError> {
        let tool = self.upstreams.tool(&call.name).unwrap();
        let mut ownership = tool.ownership(|text| self.owner_hash(caller, &tool.name, text));
        if let Some(ownership) = &mut ownership {
            call.arguments = ownership.prepare_arguments(call.arguments)?;
        }
        let mut result = match call.arguments["text"].as_str() {
            Some(text) if text.contains("privileged") => {
                error_result("Denied by policy: no (receipt r1)")
            }
            _ => tool
                .call(Request::new(&call.arguments, &call.relay))
                .await
                .unwrap_or_else(|error| error_result(format!("Upstream error: {error}"))),
        };
        if let Some(ownership) = &ownership {
            ownership.tag_result(&mut result);
        }
        result.child("_meta").insert("agent-custody/receipt", "r1");
        Ok(result)
    }

    fn tools_changed(&self) -> Option<watch::Receiver<()>> {
        Some(self.upstreams.changed())
    }
}

impl AgentServer for FakeGateway {
    fn upstreams(&self) -> &Upstreams {
        &self.upstreams
    }

    fn owner_hash(&self, caller: &String, _: &str, text: &str) -> Digest {
        Digest::of(format!("{caller} {text}"))
    }

    fn public_url(&self) -> Option<String> {
        self.public_url.map(Into::into)
    }

    fn subject_token<'a>(&self, _: &'a String) -> Option<&'a Secret> {
        None
    }
}

/// Serves MCP and returns the endpoint.
pub async fn serve(server: Arc<impl ToolServer>) -> Url {
    listen(Front::new(server).router(Channel::Loopback)).await.join("mcp").unwrap()
}
