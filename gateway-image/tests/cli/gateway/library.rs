//! An MCP upstream with resources, prompts, instructions, questions and tasks.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use custody_e2e::Site;
use custody_evidence::{Json, Object, object};
use custody_protocol::{
    AuthError, AuthInfo, Call, Capabilities, Channel, Description, Features, Front, Listener,
    Method, Profile, RpcError, ToolServer,
};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;

/// Its resources are `<name>://doc`, `shared://doc`, those of the template `<name>://page/{n}`, and
/// the unlisted `hidden://<name>`. Its prompt is `greet`.
pub struct Library {
    name: &'static str,
    pub instructions: Mutex<String>,
    /// The method and the subject of each request but for lists.
    pub requests: Mutex<Vec<String>>,
    pub subscribers: Mutex<Vec<Arc<Listener>>>,
    pub is_task_done: AtomicBool,
    /// Whether it refuses every request over HTTP.
    pub is_down: AtomicBool,
    pub changed: watch::Sender<()>,
}

impl Library {
    /// Adds a library to the site's upstreams, with these `settings`.
    pub async fn join(site: &mut Site, name: &'static str, mut settings: Value) -> Arc<Self> {
        let (requests, subscribers, is_task_done, is_down, changed) = Default::default();
        let instructions = Mutex::new(format!("Ask {name}."));
        let library = Arc::new(Self {
            name,
            instructions,
            requests,
            subscribers,
            is_task_done,
            is_down,
            changed,
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        settings["name"] = name.into();
        settings["url"] = format!("http://{}/mcp", listener.local_addr().unwrap()).into();
        site.unset("upstream");
        let mut upstreams = site.config["upstreams"].as_array().cloned().unwrap_or_default();
        upstreams.push(settings);
        site.config["upstreams"] = upstreams.into();
        let front = Front::new(library.clone());
        tokio::spawn(async move {
            front
                .serve(listener, front.router(Channel::Loopback), None, std::future::pending())
                .await
        });
        library
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    fn read(&self, uri: &str) -> Result<Value, RpcError> {
        let own =
            [format!("{}://", self.name), format!("hidden://{}", self.name), "shared://doc".into()];
        match own.iter().any(|start| uri.starts_with(start)) {
            true => Ok(json!({"contents": [{"uri": uri, "text": format!("from {}", self.name)}]})),
            false => Err(RpcError::new(-32002, format!("{} has no such resource", self.name))),
        }
    }

    fn call_tool(call: &Call) -> Value {
        let question = |method: &str| {
            let requests = json!({"q": {"method": method, "params": {"message": "Who?"}}});
            json!({"resultType": "input_required", "inputRequests": requests})
        };
        match (call.name.as_str(), &call.relay.round.responses) {
            ("ask", None) => {
                question(call.arguments["method"].as_str().unwrap_or("elicitation/create"))
            }
            ("ask", Some(responses)) => {
                json!({"content": [{"type": "text", "text": responses["q"].to_compact()}]})
            }
            ("work", _) if call.relay.task.is_some() => {
                json!({"task": {"taskId": "t1", "status": "working"}})
            }
            ("work", _) if call.relay.require_tasks().is_ok() && !call.relay.is_legacy => {
                json!({"resultType": "task", "taskId": "t1", "status": "working"})
            }
            _ => json!({"content": [{"type": "text", "text": "at once"}]}),
        }
    }

    fn task(&self, call: &Call) -> Value {
        let result = json!({"content": [{"type": "text", "text": "done"}]});
        match (call.method, self.is_task_done.load(SeqCst)) {
            (Method::GetTaskResult, _) => result,
            (Method::GetTask, true) if call.relay.is_legacy => {
                json!({"taskId": "t1", "status": "completed"})
            }
            (Method::GetTask, true) => {
                json!({"taskId": "t1", "status": "completed", "result": result})
            }
            (Method::GetTask, false) => json!({"taskId": "t1", "status": "working"}),
            _ => json!({}),
        }
    }
}

impl ToolServer for Library {
    type Caller = ();

    const NAME: &'static str = "library";
    const IS_RELAY: bool = true;

    async fn authenticate(&self, _: AuthInfo<'_>) -> Result<(), AuthError> {
        if self.is_down.load(SeqCst) { Err(AuthError::forbidden("it is down")) } else { Ok(()) }
    }

    fn tools(&self, (): &()) -> Vec<Json> {
        let tool = |name| object! {"name": name, "inputSchema": object! {"type": "object"}};
        vec![tool("work").with("execution", object! {"taskSupport": "optional"}).into()]
    }

    /// Only a client with some capability is offered `ask`.
    async fn tools_for(&self, (): &(), client: Profile) -> Vec<Json> {
        let can_answer = client.capabilities.without(Capabilities::TASKS) != Capabilities::NONE;
        let ask = object! {"name": "ask", "inputSchema": object! {"type": "object"}};
        self.tools(&()).into_iter().chain(can_answer.then(|| ask.into())).collect()
    }

    fn description(&self, (): &()) -> Description {
        let (resources, subscriptions, prompts, completions, tasks) =
            (true, true, true, true, true);
        Description {
            features: Features {
                resources,
                subscriptions,
                prompts,
                completions,
                tasks,
                ..Features::default()
            },
            instructions: Some(self.instructions.lock().unwrap().clone()),
            sources: Vec::new(),
        }
    }

    async fn call(&self, (): &(), call: Call) -> Result<Object, RpcError> {
        let (name, arguments) = (self.name, &call.arguments);
        if let Some(subject) = call.method.subject() {
            let subject = arguments[subject].as_str().unwrap_or(&call.name);
            self.requests.lock().unwrap().push(format!("{} {subject}", call.method.as_str()));
        }
        let result = match call.method {
            Method::CallTool => Self::call_tool(&call),
            Method::ReadResource => self.read(&arguments["uri"].to_plain_text())?,
            Method::ListResources if arguments["cursor"].is_null() => {
                json!({"resources": [{"uri": format!("{name}://doc")}], "nextCursor": "2"})
            }
            Method::ListResources => json!({"resources": [{"uri": "shared://doc"}]}),
            Method::ListTemplates => {
                json!({"resourceTemplates": [{"uriTemplate": format!("{name}://page/{{n}}")}]})
            }
            Method::ListPrompts => json!({"prompts": [{"name": "greet"}]}),
            Method::GetPrompt => {
                json!({"description": format!("{name} {}", arguments.to_compact()), "messages": []})
            }
            Method::Complete => json!({"completion": {"values": [name]}}),
            Method::Subscribe => {
                let listener = call.relay.client.as_ref().and_then(|client| client.listener());
                self.subscribers.lock().unwrap().push(listener.unwrap().clone());
                json!({})
            }
            _ => self.task(&call),
        };
        Ok(Json::encode(&result).into_object().unwrap())
    }

    fn tools_changed(&self) -> Option<watch::Receiver<()>> {
        Some(self.changed.subscribe())
    }
}
