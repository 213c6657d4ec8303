//! A legacy server's own requests, and the responses to them.

use std::sync::Arc;

use custody_evidence::{Json, Object};
use tokio_util::sync::CancellationToken;

use super::Inbox;
use crate::client::not_offered;
use crate::wire::mcp;
use crate::wire::rpc::{self, Request};
use crate::{Client, RpcError};

const MAX_OPEN_QUESTIONS: usize = 32;

/// What a transport has to send back for a server's request.
pub enum Reply {
    Now(Object),
    /// The response takes a while, during which the transport has to go on reading.
    Later(Question),
}

/// A request that a client has to answer. It counts as open until this is dropped.
pub struct Question {
    inbox: Arc<Inbox>,
    request: Request,
    client: Option<Client>,
    withdrawn: CancellationToken,
}

impl Inbox {
    pub(super) fn reply_to(self: &Arc<Self>, request: Request, client: Option<Client>) -> Reply {
        let (key, questions) = (request.id.to_compact(), &mut self.state.lock().questions);
        let outcome = if request.method == mcp::PING {
            Ok(Object::new())
        } else if !self.profile.capabilities.answers(&request.method) {
            Err(not_offered(&request.method))
        } else if questions.len() >= MAX_OPEN_QUESTIONS || questions.contains_key(&key) {
            Err(RpcError::internal("too many requests wait for the client"))
        } else {
            let withdrawn = questions.entry(key).or_default().clone();
            return Reply::Later(Question { inbox: self.clone(), request, client, withdrawn });
        };
        Reply::Now(rpc::response(request.id, outcome))
    }
}

impl Question {
    /// Asks the client, and returns the response as text. `None` if the server no longer wants one.
    pub async fn response(&mut self) -> Option<String> {
        let params = std::mem::take(&mut self.request.params);
        let outcome = self.withdrawn.run_until_cancelled(self.ask(params)).await?;
        Some(rpc::response(self.request.id.clone(), outcome).to_compact())
    }

    async fn ask(&self, params: Object) -> Result<Json, RpcError> {
        match (self.request.method.as_str(), &self.client) {
            (mcp::LIST_ROOTS, client) => Ok(self.inbox.roots.answer(client.as_ref()).await),
            (method, Some(client)) => client.ask(method, params).await,
            (method, None) => Err(RpcError::internal(format!(
                "the gateway passes on {method} only while a request of the client is running"
            ))),
        }
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        self.inbox.state.lock().questions.remove(&self.request.id.to_compact());
    }
}
