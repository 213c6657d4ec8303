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
    /// Whether it came on a stream that requests share, so that any of them may have caused it.
    is_client_guessed: bool,
    withdrawn: CancellationToken,
}

impl Inbox {
    /// `client` is that of the request on whose own stream this one came.
    pub(super) fn reply_to(self: &Arc<Self>, request: Request, client: Option<&Client>) -> Reply {
        let is_client_guessed = client.is_none();
        let client = client.cloned().or_else(|| self.latest_client());
        let (key, questions) = (request.id.to_compact(), &mut self.state.lock().questions);
        let outcome = if request.method == mcp::PING {
            Ok(Object::new())
        } else if !self.profile.capabilities.answers(&request.method) {
            Err(not_offered(&request.method))
        } else if questions.len() >= MAX_OPEN_QUESTIONS || questions.contains_key(&key) {
            Err(RpcError::internal("too many requests wait for the client"))
        } else {
            let withdrawn = questions.entry(key).or_default().clone();
            let inbox = self.clone();
            return Reply::Later(Question { inbox, request, client, is_client_guessed, withdrawn });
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
            (method, Some(client)) if self.is_client_guessed => {
                self.ask_through_any_request(client.clone(), method, params).await
            }
            (method, Some(client)) => client.ask(method, params).await,
            (method, None) => Err(RpcError::internal(format!(
                "the gateway passes on {method} only while a request of the client is running"
            ))),
        }
    }

    /// A request that ends before the answer comes was not the one that waits for it. Another one
    /// then carries the question, or has the answer in its receipt.
    async fn ask_through_any_request(
        &self,
        mut client: Client,
        method: &str,
        params: Object,
    ) -> Result<Json, RpcError> {
        loop {
            let outcome = client.ask(method, params.clone()).await;
            let successor = self.inbox.latest_client().filter(|_| !self.inbox.is_running(&client));
            match (successor, &outcome) {
                (Some(successor), Err(_)) => client = successor,
                (Some(successor), Ok(result)) => {
                    return successor.add_response(method, result).and(outcome);
                }
                (None, _) => return outcome,
            }
        }
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        self.inbox.state.lock().questions.remove(&self.request.id.to_compact());
    }
}

#[cfg(test)]
mod tests {
    use custody_evidence::object;
    use tokio::sync::mpsc;

    use super::*;
    use crate::client::Channels;
    use crate::{Capabilities, Profile};

    #[tokio::test]
    async fn a_question_outlasts_the_request_that_was_wrongly_taken_for_its_cause() {
        let capabilities = Capabilities::from_letters("e");
        let profile = Profile { capabilities, ..Profile::default() };
        let inbox = Inbox::new(Arc::default(), profile, Arc::default());
        let client = || {
            let (questions, asked) = mpsc::channel(1);
            let channels = Channels { questions: Some(questions), capabilities, ..Channels::default() };
            (Client::new(channels), asked)
        };
        for is_answered_late in [false, true] {
            let ((cause, mut asked_cause), (other, mut asked_other)) = (client(), client());
            let (_waiting, ending) = (inbox.add_running(&cause), inbox.add_running(&other));
            let method = "elicitation/create".into();
            let request = Request { id: 1.into(), method, params: Object::new() };
            let Reply::Later(mut question) = inbox.reply_to(request, None) else { panic!() };
            let answering = async {
                let mut asked = asked_other.recv().await.unwrap();
                drop(ending);
                if !is_answered_late {
                    drop(asked);
                    asked = asked_cause.recv().await.unwrap();
                }
                asked.answer.send(Ok(object! {"name": "Ada"}.into())).unwrap();
            };
            let (response, ()) = tokio::join!(question.response(), answering);
            assert!(response.unwrap().contains("Ada"));
            assert_eq!(cause.take_responses()[0]["result"]["name"], "Ada");
        }
    }
}
