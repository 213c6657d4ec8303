//! The streams on which clients learn of changes, and of whatever else happens between requests.

use std::future::pending;
use std::sync::Arc;

use custody_evidence::{Digest, Json, Object, object};
use futures_util::future::join_all;
use tokio::sync::{broadcast, mpsc};
use tokio_util::sync::CancellationToken;

use super::dispatch::Peer;
use super::era::Era;
use super::exchange::Exchange;
use super::{Front, call};
use crate::client::{MAX_SUBSCRIPTIONS, Notice};
use crate::wire::mcp::{self, LISTS, WATCHED_RESOURCES, meta};
use crate::wire::rpc::{self, Request};
use crate::{AuthInfo, Call, Channel, Listener, Method, RpcError, ToolServer};

/// One open stream.
struct Stream {
    messages: mpsc::Sender<Object>,
    /// The methods that a modern client has asked for, and the id that marks each notification.
    filter: Option<(Vec<&'static str>, Json)>,
    /// What the client has been told of its session, and of the resources that it watches.
    sources: [Option<broadcast::Receiver<Notice>>; 2],
    /// The credentials are checked again before anything is sent.
    bearer: Option<String>,
    grant: Option<String>,
    channel: Channel,
    /// A digest of each of the [`LISTS`], as the client last knew it.
    lists: [Option<Digest>; 3],
}

/// Ends the subscriptions of a modern client's stream together with that stream.
struct UnsubscribeOnDrop(Arc<Listener>);

impl Drop for UnsubscribeOnDrop {
    fn drop(&mut self) {
        self.0.unsubscribe_all();
    }
}

impl<S: ToolServer> Front<S> {
    /// Answers `subscriptions/listen`.
    pub(super) fn subscribe(
        &self,
        caller: S::Caller,
        request: Request,
        peer: &Peer<'_>,
    ) -> Result<Exchange, RpcError> {
        let Request { id, params, .. } = request;
        let (mut stream, interim) = self.stream(&caller, Era::Modern, peer);
        let watched = UnsubscribeOnDrop(Arc::default());
        let subscriptions = Self::subscriptions(&params, &watched.0, peer)?;
        let lists = LISTS.iter().zip(stream.lists).filter(|((key, _), offered)| {
            offered.is_some() && params["notifications"][key].is_true()
        });
        let (keys, methods): (Vec<_>, Vec<_>) = lists.map(|(list, _)| *list).unzip();
        stream.filter = Some(([methods, vec![mcp::RESOURCE_UPDATED]].concat(), id.clone()));
        stream.sources[1] = Some(watched.0.open_stream());

        let cancel = CancellationToken::new();
        let (front, registered) = (self.clone(), self.cancellable(peer, &id, &cancel));
        let work = async move {
            let _held = (registered, watched);
            let subscribe = async |call: Call| {
                let uri = call.arguments["uri"].clone();
                front.0.server.call(&caller, call).await.ok().map(|_| uri)
            };
            let uris = join_all(subscriptions.into_iter().map(subscribe)).await;
            let uris: Vec<_> = uris.into_iter().flatten().collect();
            let granted: Object = keys.into_iter().map(|key| (key, true)).collect();
            let granted = granted.with_some(WATCHED_RESOURCES, (!uris.is_empty()).then_some(uris));
            let tagged = object! {"_meta": Object::new().with(meta::SUBSCRIPTION, &id)};
            let acknowledgement = tagged.clone().with("notifications", granted);
            stream.messages.send(rpc::notification(mcp::ACKNOWLEDGED, acknowledgement)).await.ok();
            cancel.run_until_cancelled(front.clone().watch(stream)).await?;
            Some(rpc::response(id, Ok(Era::Modern.finish(tagged, S::NAME))))
        };
        Ok(Exchange::new(peer.reservation.clone().scope(work), Some(interim), None))
    }

    /// A call for each resource that a modern client asks to watch.
    fn subscriptions(
        params: &Object,
        listener: &Arc<Listener>,
        peer: &Peer<'_>,
    ) -> Result<Vec<Call>, RpcError> {
        let uris =
            if S::IS_RELAY { params["notifications"][WATCHED_RESOURCES].items() } else { &[] };
        if uris.len() > MAX_SUBSCRIPTIONS {
            let problem =
                format!("{WATCHED_RESOURCES} may list at most {MAX_SUBSCRIPTIONS} resources");
            return Err(RpcError::invalid_params(problem));
        }
        let subscription = |uri: &Json| {
            let params = object! {"uri": uri, "_meta": &params["_meta"]};
            let (mut call, wishes) = call::read(Method::Subscribe, params, Era::Modern, peer)?;
            Self::connect(&mut call, &wishes, Some(listener.clone()), Era::Modern, peer);
            Ok(call)
        };
        uris.iter().map(subscription).collect()
    }

    /// The notifications that a legacy client gets without asking.
    pub(super) fn notifications(&self, caller: &S::Caller, peer: &Peer<'_>) -> Exchange {
        let (stream, interim) = self.stream(caller, Era::Legacy, peer);
        let watching = self.clone().watch(stream);
        let work = async {
            watching.await;
            None
        };
        Exchange::new(work, Some(interim), None)
    }

    fn stream(
        &self,
        caller: &S::Caller,
        era: Era,
        peer: &Peer<'_>,
    ) -> (Stream, mpsc::Receiver<Object>) {
        let (messages, interim) = mpsc::channel(2);
        let listener = S::IS_RELAY.then(|| self.listener(caller, era, peer)).flatten();
        let AuthInfo { bearer, grant, channel } = peer.auth;
        let stream = Stream {
            sources: [listener.map(|listener| listener.open_stream()), None],
            bearer: bearer.map(String::from),
            grant: grant.map(String::from),
            lists: self.list_digests(caller),
            filter: None,
            messages,
            channel,
        };
        (stream, interim)
    }

    /// Ends when the client leaves, is no longer let in, or the server stops.
    async fn watch(self, mut stream: Stream) {
        let (messages, mut changes) = (stream.messages.clone(), self.0.server.tools_changed());
        let relay = async {
            loop {
                let [of_session, of_resources] = &mut stream.sources;
                let notification = tokio::select! {
                    Some(()) = async { changes.as_mut()?.changed().await.ok() } => None,
                    notification = next(of_session) => Some(notification),
                    notification = next(of_resources) => Some(notification),
                };
                let Ok(caller) = self.0.server.authenticate(stream.auth()).await else { return };
                match notification {
                    Some(Notice { scope, message }) => {
                        if self.0.server.check_access(&caller, scope.as_deref()).is_ok() {
                            stream.send(message).await;
                        }
                    }
                    None => stream.report_changes(self.list_digests(&caller)).await,
                }
            }
        };
        tokio::select! {
            () = relay => {}
            () = messages.closed() => {}
            () = self.0.stopping.cancelled() => {}
        }
    }

    /// `None` for a list that is not offered, or that never changes.
    fn list_digests(&self, caller: &S::Caller) -> [Option<Digest>; 3] {
        let server = &self.0.server;
        let tools = server.tools_changed().map(|_| Json::Array(server.tools(caller)).digest());
        let description = server.description(caller);
        let (features, sources) = (description.features, Json::from(description.sources).digest());
        [tools, features.resources.then_some(sources), features.prompts.then_some(sources)]
    }
}

impl Stream {
    fn auth(&self) -> AuthInfo<'_> {
        let (bearer, grant) = (self.bearer.as_deref(), self.grant.as_deref());
        AuthInfo { bearer, grant, channel: self.channel }
    }

    async fn report_changes(&mut self, current: [Option<Digest>; 3]) {
        let known = std::mem::replace(&mut self.lists, current);
        for (index, (_, method)) in LISTS.iter().enumerate() {
            if known[index] != current[index] {
                self.send(rpc::notification(method, Object::new())).await;
            }
        }
    }

    async fn send(&self, mut notification: Object) {
        if let Some((methods, id)) = &self.filter {
            if !methods.iter().any(|method| notification["method"] == *method) {
                return;
            }
            notification.child("params").child("_meta").insert(meta::SUBSCRIPTION, id);
        }
        self.messages.send(notification).await.ok();
    }
}

/// The next notification that the stream has not fallen too far behind for.
async fn next(source: &mut Option<broadcast::Receiver<Notice>>) -> Notice {
    while let Some(receiver) = source {
        match receiver.recv().await {
            Ok(notification) => return notification,
            Err(broadcast::error::RecvError::Lagged(_)) => {}
            Err(broadcast::error::RecvError::Closed) => *source = None,
        }
    }
    pending().await
}
