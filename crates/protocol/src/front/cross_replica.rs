//! Forwards a legacy client's cancellations and responses to the replica that runs the call.
//!
//! The replica that gets a cancellation or an answer, and finds nothing waiting for it, leaves a note
//! with the server. Only a call that has run for a while, or has asked a question, looks for one.

use std::convert::Infallible;
use std::time::Duration;

use custody_evidence::{Json, Object, Time, object};
use tokio::time::sleep;
use uuid::Uuid;

use super::Front;
use super::dispatch::{Peer, Reply};
use super::in_flight::ClientKey;
use crate::wire::rpc;
use crate::{RpcError, ToolServer};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A call whose cancellation may reach another replica.
pub struct CancellableCall {
    client_key: ClientKey,
    id: Json,
    arrived: Time,
}

impl CancellableCall {
    /// `None` over stdio, and without a session to tell one client's ids from another's.
    pub fn of(peer: &Peer<'_>, id: &Json) -> Option<Self> {
        Some(Self {
            client_key: peer.headers.and(peer.client_key())?,
            id: id.clone(),
            arrived: Time::now(),
        })
    }
}

impl<S: ToolServer> Front<S> {
    pub(super) fn forward_cancellation(
        &self,
        caller: S::Caller,
        session: &str,
        id: &Json,
    ) -> Reply {
        let (server, topic) = (self.0.server.clone(), cancellation(session, id));
        let note = object! {"at": Time::now()};
        Reply::ForOtherReplica(Box::pin(async move {
            // MCP promises nothing of a cancellation, so its sender is never told of a failure.
            server.leave_note(&caller, &topic, note).await.ok();
            Ok(())
        }))
    }

    /// Cancels `call` if a note says so. Runs until it is dropped.
    pub(super) async fn poll_for_cancellation(
        &self,
        caller: &S::Caller,
        session: &str,
        call: CancellableCall,
    ) -> Infallible {
        loop {
            let note = self.next_note(caller, || cancellation(session, &call.id)).await;
            // An older note came too late for an earlier call that had the same id.
            if note["at"].parse_str().is_some_and(|at: Time| at > call.arrived)
                && let Some(request) = self.0.cancellable.take(call.client_key, &call.id)
            {
                request.cancel();
            }
        }
    }

    pub(super) fn forward_answer(
        &self,
        caller: S::Caller,
        id: Json,
        outcome: Result<Json, RpcError>,
    ) -> Reply {
        let server = self.0.server.clone();
        Reply::ForOtherReplica(Box::pin(async move {
            if id.parse_str::<Uuid>().is_none() {
                return Err(RpcError::invalid_request("no question was asked under that id"));
            }
            let topic = answer(&id);
            let left = server.leave_note(&caller, &topic, rpc::response(id, outcome)).await;
            left.map_err(|why| {
                RpcError::invalid_request(format!(
                    "no call on this replica waits for that response, and {why}"
                ))
            })
        }))
    }

    /// The answer to the question `id`, if it reaches another replica.
    pub(super) async fn poll_for_answer(
        &self,
        caller: &S::Caller,
        id: &Json,
    ) -> Result<Json, RpcError> {
        let mut response = self.next_note(caller, || answer(id)).await;
        response.remove("result").ok_or_else(|| RpcError::from_json(&response["error"]))
    }

    pub(super) async fn next_note(
        &self,
        caller: &S::Caller,
        topic: impl FnOnce() -> String,
    ) -> Object {
        let mut pause = FIRST_PAUSE;
        sleep(pause).await;
        let topic = topic();
        loop {
            // Boxed, so that a call that ends sooner does not carry this future's size.
            if let Some(note) = Box::pin(self.0.server.take_note(caller, &topic)).await {
                return note;
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}

fn cancellation(session: &str, id: &Json) -> String {
    format!("cancel {id} {session}")
}

fn answer(id: &Json) -> String {
    format!("answer {id}")
}
