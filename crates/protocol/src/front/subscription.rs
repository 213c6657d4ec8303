//! Telling clients that their tools have changed.

use std::future::pending;

use custody_evidence::{Digest, Json, Object, object};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::Front;
use super::dispatch::Peer;
use super::era::Era;
use super::exchange::Exchange;
use crate::wire::mcp::{self, meta};
use crate::wire::rpc::{self, Request};
use crate::{AuthInfo, ToolServer};

impl<S: ToolServer> Front<S> {
    /// Answers `subscriptions/listen`.
    pub(super) fn subscribe(
        &self,
        caller: &S::Caller,
        request: Request,
        peer: &Peer<'_>,
    ) -> Exchange {
        let Request { id, params, .. } = request;
        let tagged = object! {"_meta": Object::new().with(meta::SUBSCRIPTION, &id)};
        let wanted = params["notifications"]["toolsListChanged"].is_true()
            && self.0.server.tools_changed().is_some();
        let granted = Object::new().with_some("toolsListChanged", wanted.then_some(true));
        let (messages, interim) = mpsc::channel(2);
        let acknowledgement = tagged.clone().with("notifications", granted);
        messages.try_send(rpc::notification(mcp::ACKNOWLEDGED, acknowledgement)).ok();

        let cancel = CancellationToken::new();
        let registered = self.cancellable(peer, &id, &cancel);
        let watching = self.watch(caller, peer, wanted.then(|| tagged.clone()), messages);
        let work = async move {
            let _registered = registered;
            cancel.run_until_cancelled(watching).await?;
            Some(rpc::response(id, Ok(Era::Modern.finish(tagged, S::NAME))))
        };
        Exchange::new(work, Some(interim), None)
    }

    /// The notifications that a legacy client gets without asking.
    pub(super) fn notifications(&self, caller: &S::Caller, peer: &Peer<'_>) -> Exchange {
        let (messages, interim) = mpsc::channel(1);
        let watching = self.watch(caller, peer, Some(Object::new()), messages);
        let work = async {
            watching.await;
            None
        };
        Exchange::new(work, Some(interim), None)
    }

    /// Sends a notification with `params`, if any, whenever the caller's list changes. Ends when
    /// the client leaves, is no longer let in, or the server stops.
    fn watch(
        &self,
        caller: &S::Caller,
        peer: &Peer<'_>,
        params: Option<Object>,
        messages: mpsc::Sender<Object>,
    ) -> impl Future<Output = ()> + use<S> {
        let front = self.clone();
        let changes = self.0.server.tools_changed().zip(params);
        let mut known = self.list_digest(caller);
        let AuthInfo { bearer, grant, channel } = peer.auth;
        let (bearer, grant) = (bearer.map(String::from), grant.map(String::from));
        async move {
            let notify = async {
                let Some((mut changes, params)) = changes else { return pending().await };
                let auth = AuthInfo { bearer: bearer.as_deref(), grant: grant.as_deref(), channel };
                while changes.changed().await.is_ok()
                    && let Ok(caller) = front.0.server.authenticate(auth).await
                {
                    let current = front.list_digest(&caller);
                    if current != known {
                        known = current;
                        let changed = rpc::notification(mcp::TOOLS_CHANGED, params.clone());
                        messages.send(changed).await.ok();
                    }
                }
            };
            tokio::select! {
                () = notify => {}
                () = messages.closed() => {}
                () = front.0.stopping.cancelled() => {}
            }
        }
    }

    fn list_digest(&self, caller: &S::Caller) -> Digest {
        Json::Array(self.0.server.tools(caller)).digest()
    }
}
