//! From a request to a [`Call`], and from its result to the response.

use std::sync::Arc;

use custody_evidence::{Json, Object, object};
use http::HeaderName;
use tokio::sync::mpsc;

use super::cross_replica::CancellableCall;
use super::dispatch::Peer;
use super::era::Era;
use super::exchange::{BACKLOG, Exchange};
use super::{Front, legacy, paused};
use crate::client::{Channels, Interim, LogLevel, Question};
use crate::wire::mcp::meta;
use crate::wire::rpc::{self, Request};
use crate::wire::{headers, strict};
use crate::{Call, Client, Listener, Method, Progress, Relay, Round, RpcError, ToolServer};

const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

/// What a client asks to be sent while its request runs.
pub struct Wishes {
    pub progress_token: Option<Json>,
    pub log_level: Option<LogLevel>,
}

/// The front's ends of the channels to the client of one call.
#[derive(Default)]
pub struct Ends {
    /// For the front's own requests to a legacy client.
    pub messages: Option<mpsc::Sender<Object>>,
    pub interim: Option<mpsc::Receiver<Object>>,
    pub questions: Option<mpsc::Receiver<Question>>,
}

impl<S: ToolServer> Front<S> {
    pub(super) fn call(
        &self,
        caller: S::Caller,
        (method, request): (Method, Request),
        era: Era,
        peer: &Peer<'_>,
    ) -> Result<Exchange, RpcError> {
        let Request { id, params, .. } = request;
        let (mut call, wishes) = read(method, params, era, peer)?;
        if !S::TAKES_LONG_INTEGERS {
            call.arguments = strict::exact_integers(call.arguments)?;
        }
        call.arguments = call.arguments.shared();
        call.meta = call.meta.shared();
        if let (Era::Modern, Some(headers)) = (era, peer.headers) {
            self.0.server.mirrors(&caller, &call.name).check(&call.arguments, headers)?;
        }
        let needs_listener = method == Method::Subscribe || self.0.server.notifies();
        let listener = needs_listener.then(|| self.listener(&caller, era, peer)).flatten();
        let mut ends = Self::connect(&mut call, &wishes, listener, era, peer);
        let pausing = paused::Pausing::of::<S>(&call, wishes, &mut ends, era);

        let cancel = call.relay.cancel.clone();
        let registered = self.cancellable(peer, &id, &cancel);
        let client = ends.messages.zip(peer.client_key()).map(|(messages, client_key)| {
            legacy::Client { messages, client_key, questions: ends.questions }
        });
        let cancellable_call =
            (era == Era::Legacy).then(|| CancellableCall::of(peer, &id)).flatten();
        // Over stdio a cancelled request gets no response. Over HTTP its POST has to end somehow.
        let suppress_on_cancel = peer.headers.is_none().then(|| cancel.clone());
        let (front, running) = (self.clone(), self.0.calls.token());
        let reservation = peer.reservation.clone();
        let work = async move {
            let outcome = match (era, pausing) {
                (_, Some(pausing)) => Box::pin(front.call_with_pauses(caller, call, pausing)).await,
                (Era::Modern, None) => front.0.server.call(&caller, call).await,
                (Era::Legacy, None) => {
                    Box::pin(front.call_legacy(&caller, call, client, cancellable_call)).await
                }
            };
            drop((registered, running));
            // A paused call still holds its arguments.
            let has_ended = !outcome.as_ref().is_ok_and(paused::is_paused::<S>);
            let response = rpc::response(id, era.adapt(method, outcome, S::NAME));
            if has_ended {
                reservation.shrink_to_answer(response.size());
            }
            suppress_on_cancel.is_none_or(|cancel| !cancel.is_cancelled()).then_some(response)
        };
        let work = peer.reservation.clone().scope(work);
        // To a legacy client a lost connection is not a cancellation.
        Ok(Exchange::new(work, ends.interim, (era == Era::Modern).then_some(cancel)))
    }

    /// Lets the `answer` of `caller` to a question go on to the upstream of `tool`, or says why not.
    pub(super) fn checked_answer(
        &self,
        caller: &S::Caller,
        tool: &str,
        answer: Result<Json, RpcError>,
    ) -> Result<Json, RpcError> {
        self.0.server.check_access(caller, Some(tool).filter(|it| !it.is_empty()))?;
        let sent = answer.clone().unwrap_or_else(|error| error.into_response().into());
        self.0.server.check_answer(caller, &sent).and(answer)
    }

    /// Gives `call` the channels to its client that it may need. Most calls need none.
    pub(super) fn connect(
        call: &mut Call,
        wishes: &Wishes,
        listener: Option<Arc<Listener>>,
        era: Era,
        peer: &Peer<'_>,
    ) -> Ends {
        let (capabilities, is_legacy) = (call.profile.capabilities, era == Era::Legacy);
        // A modern client can be asked only through a request that it may repeat.
        let may_ask = capabilities.can_be_asked() && (is_legacy || call.method.has_rounds());
        let gets_logs = listener.is_some() && (is_legacy || wishes.log_level.is_some());
        let needs_stream = (may_ask && is_legacy) || gets_logs || wishes.progress_token.is_some();
        let (messages, interim) =
            (peer.streams && needs_stream).then(|| mpsc::channel(BACKLOG)).unzip();
        let stream = messages.clone().map(|it| Interim::new(it, peer.reservation.clone()));
        let progress = wishes.progress_token.clone().zip(stream.clone());
        call.relay.progress = progress.map(|(token, stream)| Progress::new(token, stream));
        let relays_questions = S::IS_RELAY && may_ask && (!is_legacy || messages.is_some());
        let (asking, questions) = relays_questions.then(|| mpsc::channel(1)).unzip();
        if asking.is_some() || listener.is_some() {
            let of_session = || *listener.as_ref()?.log_level.lock();
            call.relay.client = Some(Client::new(Channels {
                log_level: wishes.log_level.or_else(of_session),
                interim: stream,
                questions: asking,
                reservation: peer.reservation.clone(),
                has_receipt: call.method.has_rounds() || call.method == Method::GetTaskResult,
                scope: None,
                listener,
                capabilities,
                is_legacy,
            }));
        }
        Ends { messages, interim, questions }
    }
}

pub fn read(
    method: Method,
    mut params: Object,
    era: Era,
    peer: &Peer<'_>,
) -> Result<(Call, Wishes), RpcError> {
    let profile = peer.profile(era, &params);
    let mut meta = rpc::take_object(&mut params, "_meta")?;
    let level = meta.get(meta::LOG_LEVEL).filter(|_| era == Era::Modern);
    let wishes = Wishes {
        log_level: level.map(LogLevel::parse).transpose()?,
        progress_token: meta.remove(meta::PROGRESS_TOKEN).filter(rpc::is_id),
    };
    meta.retain(|key, _| !key.starts_with(meta::PREFIX));
    if let Some(trace) = peer.headers.and_then(|all| headers::text(all, &TRACEPARENT))
        && meta.get("traceparent").is_none()
    {
        meta.insert("traceparent", trace);
    }
    let (capabilities, is_legacy) = (profile.capabilities, era == Era::Legacy);
    let mut relay = Relay { capabilities, is_legacy, ..Relay::default() };
    match era {
        Era::Modern if method.has_rounds() => relay.round = take_round(&mut params)?,
        Era::Legacy if method == Method::CallTool => {
            relay.task = params.remove("task").and_then(Json::into_object);
        }
        _ => {}
    }
    let (session, is_over_stdio) = (peer.session.map(Into::into), peer.headers.is_none());
    let call = Call { method, meta, session, profile, is_over_stdio, relay, ..Call::default() };
    Ok((with_subject(call, params)?, wishes))
}

/// A read and a prompt keep only the params that a rule sees, so that nothing else decides on them.
fn with_subject(call: Call, mut params: Object) -> Result<Call, RpcError> {
    let Some(key) = call.method.subject() else { return Ok(Call { arguments: params, ..call }) };
    let Some(Json::String(subject)) = params.remove(key) else {
        return Err(RpcError::invalid_params(format!("`{key}` must be a string")));
    };
    let mut take = |key| rpc::take_object(&mut params, key);
    let arguments = match call.method {
        Method::CallTool => {
            return Ok(Call { name: subject, arguments: take("arguments")?, ..call });
        }
        Method::GetPrompt => object! {"name": subject, "arguments": take("arguments")?},
        Method::UpdateTask => {
            object! {"taskId": subject, "inputResponses": take("inputResponses")?}
        }
        _ => Object::new().with(key, subject),
    };
    Ok(Call { arguments, ..call })
}

fn take_round(params: &mut Object) -> Result<Round, RpcError> {
    let state = match params.remove("requestState") {
        Some(Json::String(state)) => Some(state),
        None | Some(Json::Null) => None,
        Some(_) => {
            return Err(RpcError::invalid_params(
                "`requestState` must be the string that the last round returned",
            ));
        }
    };
    let responses = rpc::take_object(params, "inputResponses")?;
    Ok(Round { state, responses: (!responses.is_empty()).then(|| responses.shared().into()) })
}
