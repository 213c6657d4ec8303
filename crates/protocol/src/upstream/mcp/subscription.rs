//! Holds one client's subscription to one resource, on one connection.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use custody_evidence::{Secret, object};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Sessions;
use super::connection::Connection;
use super::inbox::Subscriber;
use super::message::McpRequest;
use super::requests::join_audience;
use crate::upstream::endpoint::Actor;
use crate::upstream::{CallError, Party};
use crate::wire::mcp;
use crate::{Capabilities, Client, Method};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a subscription looks whether its connection is still open.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Who watches which resource.
pub struct Watch {
    pub uri: String,
    pub client: Client,
    pub party: Option<Party>,
    /// What the client can do. A gateway behind this one keeps a session for each kind of client.
    pub capabilities: Capabilities,
    pub subject_token: Option<Secret>,
}

impl Sessions {
    /// Subscribes, calls `confirm`, and returns when `until` does or the connection ends. Meanwhile
    /// the caller's session does not count as idle.
    pub async fn watch(
        self: &Arc<Self>,
        watch: &Watch,
        confirm: impl FnOnce(),
        until: impl Future<Output = ()>,
    ) -> Result<(), CallError> {
        let actor = Actor::Caller(watch.subject_token.as_ref());
        let (guard, party) =
            (self.for_call(watch.party, actor).await?, self.party(watch.party, actor));
        let (connection, uri) = (&*guard.connection, &watch.uri);
        join_audience(&watch.client, connection, party);
        let (client, acknowledged) = (watch.client.clone(), CancellationToken::new());
        let subscriber = Arc::new(Subscriber { uri: uri.clone(), client, acknowledged });
        connection.inbox().add_subscriber(subscriber.clone());

        let request =
            |method| McpRequest::new(method, object! {"uri": uri}).on_behalf_of(party, actor);
        let is_modern = connection.negotiated().is_modern();
        let outcome = if is_modern {
            let listen = McpRequest::listen_to(subscriber.clone()).on_behalf_of(party, actor);
            let listen =
                listen.with_capabilities(self.passed_on_for(watch.capabilities, watch.party));
            listen_until(connection, &listen, &subscriber, confirm, until).await
        } else {
            subscribe_until(connection, &request(Method::Subscribe.as_str()), confirm, until).await
        };
        if connection.inbox().remove_subscriber(&subscriber) && !is_modern && outcome.is_ok() {
            timeout(ANSWER_TIMEOUT, connection.request(&request(mcp::UNSUBSCRIBE))).await.ok();
        }
        outcome
    }
}

async fn subscribe_until(
    connection: &Connection,
    subscribe: &McpRequest<'_>,
    confirm: impl FnOnce(),
    until: impl Future<Output = ()>,
) -> Result<(), CallError> {
    let subscribed = timeout(ANSWER_TIMEOUT, connection.request(subscribe)).await;
    subscribed.map_err(|_| CallError::timed_out(ANSWER_TIMEOUT))??;
    confirm();
    let closed = async {
        while connection.is_open() {
            sleep(CHECK_INTERVAL).await;
        }
    };
    tokio::select! {
        () = until => Ok(()),
        () = closed => Err(CallError::not_sent("the connection has ended")),
    }
}

async fn listen_until(
    connection: &Connection,
    listen: &McpRequest<'_>,
    subscriber: &Subscriber,
    confirm: impl FnOnce(),
    until: impl Future<Output = ()>,
) -> Result<(), CallError> {
    let watching = pin!(async {
        let acknowledged = timeout(ANSWER_TIMEOUT, subscriber.acknowledged.cancelled()).await;
        acknowledged.map_err(|_| CallError::not_sent("it did not agree to the subscription"))?;
        confirm();
        until.await;
        Ok(())
    });
    tokio::select! {
        watched = watching => watched,
        ended = connection.request(listen) => {
            ended?;
            Err(CallError::not_sent("it has ended the subscription"))
        }
    }
}
