//! The ways back to a client, for what an upstream sends beside its answers.
//!
//! A [`Client`] and its [`Progress`] last for one request. A [`Listener`] lasts for a session.

mod interim;
mod listener;

use std::sync::{Arc, OnceLock};

use custody_evidence::{Json, Object};
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::sync::{OnceCell, mpsc, oneshot};

pub(crate) use self::interim::Interim;
pub use self::interim::Progress;
pub use self::listener::Listener;
pub(crate) use self::listener::{LogLevel, MAX_SUBSCRIPTIONS, Notice, Subscription};
use crate::budget::{self, Reservation};
use crate::secrets::CallerSecrets;
use crate::wire::mcp::{self, meta};
use crate::wire::rpc::{self, METHOD_NOT_FOUND};
use crate::{Capabilities, RpcError};

/// The client of one request. A clone is the same client.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

#[derive(Default)]
struct Shared {
    channels: Channels,
    /// Set once the request goes to an upstream, whose messages may quote credentials.
    secrets: OnceLock<CallerSecrets>,
    task_id: Arc<OnceLock<Json>>,
    roots: OnceCell<Json>,
    responses: Mutex<Vec<Response>>,
}

/// How a front reaches the client of one request.
#[derive(Default)]
pub(crate) struct Channels {
    /// The request's own stream, if it has one.
    pub interim: Option<Interim>,
    pub questions: Option<mpsc::Sender<Question>>,
    pub listener: Option<Arc<Listener>>,
    pub capabilities: Capabilities,
    /// The level that the client has asked for.
    pub log_level: Option<LogLevel>,
    /// Whether it gets log messages without having asked, as a legacy client does.
    pub is_legacy: bool,
    /// Whether the request leaves a receipt, which can hold a form or a sampled text.
    pub has_receipt: bool,
    /// The tool that the client has to be granted still, to be told anything through its listener.
    pub scope: Option<SmolStr>,
    pub reservation: Reservation,
}

/// What a client has answered to a legacy upstream's question.
pub struct Response {
    /// The question's method.
    pub method: SmolStr,
    /// The answer.
    pub result: Json,
    /// Whether the question may have come from another request of the same caller.
    pub is_ambiguous: bool,
}

/// A legacy upstream's request to the client.
pub(crate) struct Question {
    pub method: SmolStr,
    pub params: Object,
    /// Closed if the upstream no longer wants the answer.
    pub answer: oneshot::Sender<Result<Json, RpcError>>,
}

impl Client {
    pub(crate) fn new(channels: Channels) -> Self {
        Self(Arc::new(Shared { channels, ..Shared::default() }))
    }

    /// The same client, for work that outlasts its request. Only its listener can reach it, and only
    /// while it is granted `scope`.
    pub(crate) fn detached(&self, scope: Option<SmolStr>) -> Self {
        let Channels { listener, log_level, is_legacy, .. } = &self.0.channels;
        let (listener, log_level, is_legacy) = (listener.clone(), *log_level, *is_legacy);
        let channels = Channels { listener, log_level, is_legacy, scope, ..Channels::default() };
        let (secrets, task_id) = (self.0.secrets.clone(), self.0.task_id.clone());
        Self(Arc::new(Shared { channels, secrets, task_id, ..Shared::default() }))
    }

    /// What reaches the client between its requests.
    pub fn listener(&self) -> Option<&Arc<Listener>> {
        self.0.channels.listener.as_ref()
    }

    /// Names the task that the request is about, as the client knows it.
    pub fn set_task_id(&self, id: Json) {
        self.0.task_id.get_or_init(|| id);
    }

    /// Takes the client's answers to a legacy upstream's questions.
    pub fn take_responses(&self) -> Vec<Response> {
        std::mem::take(&mut self.0.responses.lock())
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn mask(&self, secrets: &CallerSecrets) {
        self.0.secrets.get_or_init(|| secrets.clone());
    }

    pub(crate) fn secrets(&self) -> CallerSecrets {
        self.0.secrets.get().cloned().unwrap_or_default()
    }

    /// The level that the client has asked for.
    pub(crate) fn log_level(&self) -> Option<LogLevel> {
        self.0.channels.log_level
    }

    /// The lowest level of the log messages that the client gets. `None` if it gets none.
    pub(crate) fn lowest_log_level(&self) -> Option<LogLevel> {
        self.log_level().or(self.0.channels.is_legacy.then(LogLevel::default))
    }

    pub(crate) fn log(&self, params: Object) {
        if self.lowest_log_level().is_some_and(|lowest| lowest.admits(&params)) {
            self.notify(mcp::LOG_MESSAGE, params);
        }
    }

    pub(crate) fn notify(&self, method: &str, params: Object) {
        let params = self.masked(params);
        match (&self.0.channels.interim, self.listener()) {
            (Some(interim), _) => interim.send(rpc::notification(method, params)),
            (None, Some(listener)) => {
                listener.notify_within(self.0.channels.scope.clone(), method, params);
            }
            (None, None) => {}
        }
    }

    /// Passes on the `status` of the task that the request has become, once the client knows its id. An
    /// outcome has to have a receipt first, so none goes with it.
    pub(crate) fn report_task(&self, mut status: Object) {
        if let Some(id) = self.0.task_id.get() {
            status.retain(|key, _| !matches!(key, "result" | "error"));
            self.notify(mcp::TASK_STATUS, status.with("taskId", id));
        }
    }

    pub(crate) async fn ask(&self, method: &str, params: Object) -> Result<Json, RpcError> {
        let Channels { questions, capabilities, reservation, .. } = &self.0.channels;
        let questions = questions.as_ref().filter(|_| capabilities.answers(method));
        let questions = questions.ok_or_else(|| not_offered(method))?;
        let (answer, answered) = oneshot::channel();
        let question = Question { method: method.into(), params: self.masked(params), answer };
        reservation.try_keep(budget::cost(question.params.size()))?;
        questions.send(question).await.map_err(|_| request_ended())?;
        answered.await.map_err(|_| request_ended())?
    }

    pub(crate) fn has_receipt(&self) -> bool {
        self.0.channels.has_receipt
    }

    /// Keeps an answer of the client for the request's receipt.
    pub(crate) fn add_response(&self, response: Response) -> Result<(), RpcError> {
        self.0.channels.reservation.try_keep(budget::cost(response.result.size()))?;
        self.0.responses.lock().push(response);
        Ok(())
    }

    /// The client's roots. It is asked for them at most once in a request.
    pub(crate) async fn roots(&self) -> Result<Json, RpcError> {
        let ask = async || {
            let roots = self.ask(mcp::LIST_ROOTS, Object::new()).await?;
            let (method, result) = (mcp::LIST_ROOTS.into(), roots.clone());
            self.add_response(Response { method, result, is_ambiguous: false }).map(|()| roots)
        };
        self.0.roots.get_or_try_init(ask).await.cloned()
    }

    fn masked(&self, mut params: Object) -> Object {
        self.secrets().mask(&mut params);
        if let Some(id) = self.0.task_id.get() {
            rename_task(&mut params, id);
        }
        params
    }
}

/// Makes `message` name the task `id`, if it says that it is about a task.
pub fn rename_task(message: &mut Object, id: &Json) {
    let related = message.get_mut("_meta").and_then(|it| it.at_mut([meta::RELATED_TASK, "taskId"]));
    related.into_iter().for_each(|known| *known = id.clone());
}

pub(crate) fn request_ended() -> RpcError {
    RpcError::internal("the client's request has ended")
}

pub(crate) fn not_offered(method: &str) -> RpcError {
    RpcError::new(METHOD_NOT_FOUND, format!("the client does not offer {method}"))
}
