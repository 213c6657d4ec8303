//! From a `tools/call` request to a [`Call`], and from its result to the response.

use custody_evidence::{Json, Object};
use http::HeaderName;
use tokio::sync::mpsc;

use super::cross_replica::CancellableCall;
use super::dispatch::Peer;
use super::era::Era;
use super::exchange::{BACKLOG, Exchange};
use super::{Front, legacy};
use crate::wire::mcp::{self, meta};
use crate::wire::rpc::{self, Request};
use crate::wire::{headers, strict};
use crate::{Call, Progress, Relay, Round, RpcError, ToolServer};

const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

impl<S: ToolServer> Front<S> {
    pub(super) fn call(
        &self,
        caller: S::Caller,
        request: Request,
        era: Era,
        peer: &Peer<'_>,
    ) -> Result<Exchange, RpcError> {
        let Request { id, params, .. } = request;
        let (mut call, progress_token) = read(params, era, peer)?;
        if !S::TAKES_LONG_INTEGERS {
            call.arguments = strict::exact_integers(call.arguments)?;
        }
        call.arguments = call.arguments.shared();
        call.meta = call.meta.shared();
        if let (Era::Modern, Some(headers)) = (era, peer.headers) {
            self.0.server.mirrors(&caller, &call.name).check(&call.arguments, headers)?;
        }

        let may_ask = era == Era::Legacy && !call.relay.capabilities.is_empty();
        let wanted = peer.streams && (may_ask || progress_token.is_some());
        let (messages, interim) = wanted.then(|| mpsc::channel(BACKLOG)).unzip();
        call.relay.progress = progress_token
            .zip(messages.clone())
            .map(|(token, messages)| Progress::new(token, messages, peer.reservation.clone()));
        let client = messages
            .and_then(|messages| Some(legacy::Client { messages, client_key: peer.client_key()? }));

        let cancel = call.relay.cancel.clone();
        let registered = self.cancellable(peer, &id, &cancel);
        let cancellable_call =
            (era == Era::Legacy).then(|| CancellableCall::of(peer, &id)).flatten();
        // Over stdio a cancelled request gets no response. Over HTTP its POST has to end somehow.
        let suppress_on_cancel = peer.headers.is_none().then(|| cancel.clone());
        let (front, running) = (self.clone(), self.0.calls.token());
        let reservation = peer.reservation.clone();
        let work = async move {
            let outcome = match era {
                Era::Modern => front.0.server.call(&caller, call).await,
                Era::Legacy => {
                    Box::pin(front.call_legacy(&caller, call, client, cancellable_call)).await
                }
            };
            drop((registered, running));
            let response = rpc::response(id, outcome.map(|result| era.finish(result, S::NAME)));
            reservation.shrink_to_answer(response.size());
            suppress_on_cancel.is_none_or(|cancel| !cancel.is_cancelled()).then_some(response)
        };
        let work = peer.reservation.clone().scope(work);
        // To a legacy client a lost connection is not a cancellation.
        Ok(Exchange::new(work, interim, (era == Era::Modern).then_some(cancel)))
    }
}

/// The call, and the token under which its client wants progress.
fn read(mut params: Object, era: Era, peer: &Peer<'_>) -> Result<(Call, Option<Json>), RpcError> {
    let Some(Json::String(name)) = params.remove("name") else {
        return Err(RpcError::invalid_params("`name` must be the name of a tool"));
    };
    let arguments = rpc::take_object(&mut params, "arguments")?;
    let mut meta = rpc::take_object(&mut params, "_meta")?;
    let progress_token = meta.remove(meta::PROGRESS_TOKEN).filter(rpc::is_id);
    let (round, mut capabilities) = match era {
        Era::Modern => (round(params)?, rpc::take_object(&mut meta, meta::CAPABILITIES)?),
        Era::Legacy => {
            (Round::default(), peer.session.map(legacy::capabilities).unwrap_or_default())
        }
    };
    // Extensions, tasks among them, would let an upstream answer outside the call.
    capabilities.retain(|name, _| mcp::INPUTS.iter().any(|(input, _)| *input == name));
    meta.retain(|key, _| !key.starts_with(meta::PREFIX));
    if let Some(trace) = peer.headers.and_then(|all| headers::text(all, &TRACEPARENT))
        && meta.get("traceparent").is_none()
    {
        meta.insert("traceparent", trace);
    }
    let relay = Relay { round, capabilities, ..Relay::default() };
    let call = Call {
        name,
        arguments,
        meta,
        session: peer.session.map(Into::into),
        is_legacy: era == Era::Legacy,
        is_over_stdio: peer.headers.is_none(),
        relay,
    };
    Ok((call, progress_token))
}

fn round(mut params: Object) -> Result<Round, RpcError> {
    let state = match params.remove("requestState") {
        Some(Json::String(state)) => Some(state),
        None | Some(Json::Null) => None,
        Some(_) => {
            return Err(RpcError::invalid_params(
                "`requestState` must be the string that the last round returned",
            ));
        }
    };
    let responses = rpc::take_object(&mut params, "inputResponses")?;
    Ok(Round { state, responses: (!responses.is_empty()).then(|| responses.shared().into()) })
}
