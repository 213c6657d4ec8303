//! A legacy server's own requests, and the responses to them.

use std::sync::Arc;

use custody_evidence::{Json, Object};
use tokio_util::sync::CancellationToken;

use super::Inbox;
use crate::client::{not_offered, request_ended};
use crate::wire::mcp;
use crate::wire::rpc::{self, Request};
use crate::{Client, Response, RpcError};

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
    /// The client of the request on whose own stream it came. On a stream that requests share, any of
    /// them may have caused it.
    client: Option<Client>,
    withdrawn: CancellationToken,
}

impl Inbox {
    pub(super) fn reply_to(self: &Arc<Self>, request: Request, client: Option<&Client>) -> Reply {
        let (key, questions) = (request.id.to_compact(), &mut self.state.lock().questions);
        let outcome = if request.method == mcp::PING {
            Ok(Object::new())
        } else if !self.profile.capabilities.answers(&request.method) {
            Err(not_offered(&request.method))
        } else if questions.len() >= MAX_OPEN_QUESTIONS || questions.contains_key(&key) {
            Err(RpcError::internal("too many requests wait for the client"))
        } else {
            let withdrawn = questions.entry(key).or_default().clone();
            let (inbox, client) = (self.clone(), client.cloned());
            return Reply::Later(Question { inbox, request, client, withdrawn });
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
        let method = self.request.method.as_str();
        if method == mcp::LIST_ROOTS {
            let guess = || self.inbox.latest_client().filter(|_| !self.inbox.roots.are_known());
            let client = self.client.clone().or_else(guess);
            return Ok(self.inbox.roots.answer(client.as_ref()).await);
        }
        let first_causes = self.possible_causes();
        let mut carrier = first_causes.last().cloned().ok_or_else(|| {
            RpcError::internal(format!(
                "the gateway passes on {method} only while a call of the client is running"
            ))
        })?;
        // A request that ends before the answer comes was not the one that waits for it.
        loop {
            let (outcome, causes) =
                (carrier.ask(method, params.clone()).await, self.possible_causes());
            let has_ended = !causes.iter().any(|it| it.is(&carrier));
            match outcome {
                Ok(result) => return self.record(result, &first_causes, &causes),
                Err(error) if !has_ended => return Err(error),
                Err(error) => carrier = causes.last().cloned().ok_or(error)?,
            }
        }
    }

    /// The running requests that may be waiting for the answer, oldest first.
    fn possible_causes(&self) -> Vec<Client> {
        let mut running = self.inbox.clients_with_receipts();
        running.retain(|it| self.client.as_ref().is_none_or(|own| own.is(it)));
        running
    }

    /// Puts `result` into the receipt of each of the `causes` that are left. Without a receipt to
    /// hold it, it is not sent.
    fn record(&self, result: Json, first: &[Client], causes: &[Client]) -> Result<Json, RpcError> {
        causes.first().ok_or_else(request_ended)?;
        let is_ambiguous = !matches!((first, causes), ([first], [only]) if first.is(only));
        for cause in causes {
            let (method, result) = (self.request.method.clone(), result.clone());
            cause.add_response(Response { method, result, is_ambiguous })?;
        }
        Ok(result)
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

    fn inbox() -> Arc<Inbox> {
        let profile =
            Profile { capabilities: Capabilities::from_letters("e"), ..Profile::default() };
        Inbox::new(Arc::default(), profile, Arc::default())
    }

    fn client(has_receipt: bool) -> (Client, mpsc::Receiver<crate::client::Question>) {
        let (questions, asked) = mpsc::channel(1);
        let (questions, capabilities) = (Some(questions), Capabilities::from_letters("e"));
        (
            Client::new(Channels { questions, capabilities, has_receipt, ..Channels::default() }),
            asked,
        )
    }

    async fn response_to_form(inbox: &Arc<Inbox>) -> String {
        let method = "elicitation/create".into();
        let request = Request { id: 1.into(), method, params: Object::new() };
        let Reply::Later(mut question) = inbox.reply_to(request, None) else { panic!() };
        question.response().await.unwrap()
    }

    #[tokio::test]
    async fn a_question_outlasts_the_request_that_was_wrongly_taken_for_its_cause() {
        for is_answered_late in [false, true] {
            let (inbox, (list, _)) = (inbox(), client(false));
            let ((cause, mut asked_cause), (other, mut asked_other)) = (client(true), client(true));
            let (_waiting, ending) = (inbox.add_running(&cause), inbox.add_running(&other));
            let _listing = inbox.add_running(&list);
            let answering = async {
                let mut asked = asked_other.recv().await.unwrap();
                drop(ending);
                if !is_answered_late {
                    drop(asked);
                    asked = asked_cause.recv().await.unwrap();
                }
                asked.answer.send(Ok(object! {"name": "Ada"}.into())).unwrap();
            };
            assert!(tokio::join!(response_to_form(&inbox), answering).0.contains("Ada"));
            let [recorded] = &cause.take_responses()[..] else { panic!() };
            assert!(recorded.result["name"] == "Ada" && recorded.is_ambiguous);
        }
    }

    #[tokio::test]
    async fn an_answer_that_comes_after_its_call_has_ended_is_not_sent() {
        let (inbox, (client, mut asked)) = (inbox(), client(true));
        let running = inbox.add_running(&client);
        let answering = async {
            let asked = asked.recv().await.unwrap();
            drop(running);
            asked.answer.send(Ok(object! {"action": "accept"}.into())).unwrap();
        };
        assert!(tokio::join!(response_to_form(&inbox), answering).0.contains("has ended"));
    }
}
