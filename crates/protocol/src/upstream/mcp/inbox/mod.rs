//! Takes what a server sends on one connection of its own accord, and finds the client that it is for.
//!
//! What comes on the stream of a request is for that request's client. Anything else is passed on only
//! if the connection is one caller's own, since it could tell of another caller otherwise. The
//! exceptions are a change of a list, and an update of a resource that a client watches.

mod question;
mod roots;

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use custody_evidence::{Json, Object};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub use self::question::{Question, Reply};
use self::roots::Roots;
pub use self::roots::RootsInUse;
use super::message::{McpRequest, Negotiated};
use crate::client::LogLevel;
use crate::secrets::CallerSecrets;
use crate::upstream::CallError;
use crate::wire::mcp;
use crate::wire::rpc::Message;
use crate::{Client, Listener, Profile};

/// The status of an older task, or of one with a longer id, is not passed on. Its client can still ask.
const MAX_TASKS: usize = 128;
const MAX_TASK_ID_BYTES: usize = 1024;

pub struct Inbox {
    /// The kind of client that the connection was opened for.
    pub profile: Profile,
    pub roots: Roots,
    /// What the server has said of itself. A session that was joined has had no handshake.
    pub greeting: Mutex<Option<Json>>,
    /// Whether the tools have been listed on the connection.
    pub was_listed: AtomicBool,
    /// The level that a legacy server was last asked to log from.
    pub log_level: Mutex<Option<LogLevel>>,
    relist: Arc<Notify>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The clients whose requests run on this connection, if it is their caller's own.
    running: Vec<Client>,
    /// The clients that have used the connection, by the address of their listeners.
    audience: HashMap<usize, Member>,
    subscribers: Vec<Arc<Subscriber>>,
    /// The id that the server gave each legacy task, and the client that made it. Newest first.
    tasks: VecDeque<(String, Client)>,
    /// The server's requests that wait for a client, by their ids.
    questions: HashMap<String, CancellationToken>,
}

struct Member {
    listener: Weak<Listener>,
    /// `None` if the connection is not the caller's own.
    secrets: Option<CallerSecrets>,
}

/// A client that watches a resource.
pub struct Subscriber {
    pub uri: String,
    pub client: Client,
    /// Fires once a modern server has confirmed the subscription.
    pub acknowledged: CancellationToken,
}

/// Keeps a client among those whose requests are running.
pub struct Running<'a>(&'a Inbox, &'a Client);

impl Inbox {
    /// `directories` are those outside which no root is passed on. If there are none, all are.
    pub fn new(relist: Arc<Notify>, profile: Profile, directories: Arc<[PathBuf]>) -> Arc<Self> {
        let (greeting, was_listed, log_level, state) = Default::default();
        let roots = Roots::within(directories);
        Arc::new(Self { profile, roots, greeting, was_listed, log_level, relist, state })
    }

    /// Has the tools listed again, since they may have changed or the connection has ended.
    pub fn relist(&self) {
        self.relist.notify_one();
    }

    /// Reads the result of `initialize`, and keeps it.
    pub fn initialized(&self, result: Json) -> Result<Negotiated, CallError> {
        Negotiated::initialized(&result).inspect(|_| *self.greeting.lock() = Some(result))
    }

    /// Reads the result of `server/discover`, and keeps it if the server speaks our modern version.
    pub fn discovered(&self, result: Json) -> Option<Negotiated> {
        Negotiated::discovered(&result).inspect(|_| *self.greeting.lock() = Some(result))
    }

    /// Whether the server has said that it has no tools, so that it may well refuse to list them.
    pub fn may_lack_tools(&self) -> bool {
        self.greeting.lock().as_ref().is_some_and(|it| it["capabilities"]["tools"].is_null())
    }

    /// Remembers that `client` uses the connection, which `is_own` if no other caller does.
    pub fn add_to_audience(&self, client: &Client, is_own: bool) {
        let Some(listener) = client.listener() else { return };
        let audience = &mut self.state.lock().audience;
        if audience.len() == audience.capacity() {
            audience.retain(|_, member| member.listener.strong_count() > 0);
        }
        let secrets = is_own.then(|| client.secrets());
        let member = Member { listener: Arc::downgrade(listener), secrets };
        audience.insert(Arc::as_ptr(listener).addr(), member);
    }

    pub fn add_running<'a>(&'a self, client: &'a Client) -> Running<'a> {
        self.state.lock().running.push(client.clone());
        Running(self, client)
    }

    /// Has `client` told of the status of the task that the server calls `id`.
    pub fn add_task(&self, id: &str, client: &Client) {
        let tasks = &mut self.state.lock().tasks;
        tasks.retain(|(known, _)| known != id);
        if id.len() <= MAX_TASK_ID_BYTES {
            tasks.push_front((id.into(), client.detached(None)));
            tasks.truncate(MAX_TASKS);
        }
    }

    pub fn add_subscriber(&self, subscriber: Arc<Subscriber>) {
        self.state.lock().subscribers.push(subscriber);
    }

    /// Returns whether it was the last one to watch its resource.
    pub fn remove_subscriber(&self, subscriber: &Arc<Subscriber>) -> bool {
        let subscribers = &mut self.state.lock().subscribers;
        subscribers.retain(|other| !Arc::ptr_eq(other, subscriber));
        subscribers.iter().all(|other| other.uri != subscriber.uri)
    }

    /// Handles a `message` that came on the stream of `rpc`, or on one that requests share.
    pub fn receive(
        self: &Arc<Self>,
        message: Message,
        rpc: Option<&McpRequest<'_>>,
    ) -> Option<Reply> {
        let own_client = rpc.and_then(McpRequest::client);
        let client = || own_client.cloned().or_else(|| self.latest_client());
        match message {
            Message::Request(request) => return Some(self.reply_to(request, own_client)),
            Message::Notification { method, params } => {
                let subscriber = rpc.and_then(|rpc| rpc.subscriber.as_ref());
                self.notification(&method, params, subscriber, client);
            }
            Message::Response { .. } => {}
        }
        None
    }

    fn latest_client(&self) -> Option<Client> {
        self.state.lock().running.last().cloned()
    }

    /// The running requests that leave a receipt, oldest first.
    fn clients_with_receipts(&self) -> Vec<Client> {
        self.state.lock().running.iter().filter(|it| it.has_receipt()).cloned().collect()
    }

    fn notification(
        &self,
        method: &str,
        mut params: Object,
        subscriber: Option<&Arc<Subscriber>>,
        client: impl FnOnce() -> Option<Client>,
    ) {
        let subscribers = || {
            subscriber.map_or_else(|| self.state.lock().subscribers.clone(), |it| vec![it.clone()])
        };
        match method {
            mcp::TOOLS_CHANGED => self.relist(),
            mcp::RESOURCES_CHANGED | mcp::PROMPTS_CHANGED => {
                self.each_member(|listener, _| listener.notify(method, Object::new()));
            }
            mcp::LOG_MESSAGE | mcp::ELICITATION_COMPLETE => match client() {
                Some(client) if method == mcp::LOG_MESSAGE => client.log(params),
                Some(client) => client.notify(method, params),
                None => self.tell_own_audience(method, &params),
            },
            mcp::RESOURCE_UPDATED => {
                params.remove("_meta");
                // An update may be of a part of the resource that was subscribed to.
                let uri = params["uri"].as_str().unwrap_or_default();
                for subscriber in subscribers().iter().filter(|it| is_part_of(uri, &it.uri)) {
                    subscriber.client.notify(method, params.clone());
                }
            }
            mcp::TASK_STATUS => {
                let tasks = &self.state.lock().tasks;
                let maker = tasks.iter().find(|(id, _)| params["taskId"] == **id);
                maker.inspect(|(_, client)| client.report_task(params));
            }
            mcp::ACKNOWLEDGED => {
                let uris = params["notifications"][mcp::WATCHED_RESOURCES].items();
                let is_listed = |it: &&Arc<Subscriber>| uris.iter().any(|uri| *uri == *it.uri);
                subscribers().iter().filter(is_listed).for_each(|it| it.acknowledged.cancel());
            }
            mcp::CANCELLED => {
                let id = params["requestId"].to_compact();
                self.state.lock().questions.get(&id).inspect(|withdrawn| withdrawn.cancel());
            }
            _ => {}
        }
    }

    fn tell_own_audience(&self, method: &str, params: &Object) {
        self.each_member(|listener, secrets| {
            let lowest = listener.log_level.lock().filter(|_| method == mcp::LOG_MESSAGE);
            if let Some(secrets) = secrets.filter(|_| lowest.is_none_or(|it| it.admits(params))) {
                let mut params = params.clone();
                secrets.mask(&mut params);
                listener.notify(method, params);
            }
        });
    }

    fn each_member(&self, tell: impl Fn(&Listener, Option<&CallerSecrets>)) {
        for Member { listener, secrets } in self.state.lock().audience.values() {
            listener.upgrade().inspect(|listener| tell(listener, secrets.as_ref()));
        }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let running = &mut self.0.state.lock().running;
        if let Some(index) = running.iter().position(|client| client.is(self.1)) {
            running.remove(index);
        }
    }
}

fn is_part_of(uri: &str, whole: &str) -> bool {
    uri.strip_prefix(whole).is_some_and(|rest| {
        rest.is_empty() || whole.ends_with('/') || rest.starts_with(['/', '#', '?'])
    })
}
