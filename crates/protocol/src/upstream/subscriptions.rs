//! Keeps a client subscribed to a resource through restarts of its upstream and edits of the settings.

use std::sync::{Arc, Weak};
use std::time::Duration;

use custody_evidence::Object;
use smol_str::SmolStr;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::backend::{Backend, Backoff};
use super::mcp::Watch;
use super::{CallError, Request, Shared, Tool, Upstreams};
use crate::RpcError;
use crate::budget::{REQUEST_BYTES, Reservation};
use crate::client::Subscription;

/// A subscription ends once its client has had no stream open for this long.
const LONGEST_UNHEARD: Duration = Duration::from_secs(60);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const MAX_URI_BYTES: usize = 4096;

struct Keeper {
    upstreams: Weak<Shared>,
    upstream: SmolStr,
    watch: Watch,
    stop: CancellationToken,
    /// The memory of the request that subscribed. It limits how many subscriptions a caller can hold.
    _reservation: Reservation,
}

impl Upstreams {
    /// Answers `resources/subscribe` at the upstream of `tool`.
    pub(crate) async fn subscribe(
        &self,
        tool: &Tool,
        request: Request<'_>,
    ) -> Result<Object, CallError> {
        let secrets = request.secrets_to_mask();
        let client =
            request.relay.client.as_ref().map(|client| client.detached(Some(tool.name.clone())));
        let Some((listener, client)) = client.and_then(|it| Some((it.listener()?.clone(), it)))
        else {
            return Err(RpcError::invalid_request("send `initialize` before you subscribe").into());
        };
        let uri = request.arguments["uri"].to_plain_text();
        if uri.len() > MAX_URI_BYTES {
            let problem = format!("a URI to subscribe to may have at most {MAX_URI_BYTES} bytes");
            return Err(RpcError::invalid_params(problem).into());
        }
        let reservation = Reservation::current();
        reservation.try_keep(REQUEST_BYTES).map_err(RpcError::from)?;
        let (party, subject_token) = (request.party, request.subject_token.cloned());
        let capabilities = request.relay.capabilities;
        let (stop, (confirm, confirmed)) = (CancellationToken::new(), oneshot::channel());
        let keeper = Keeper {
            upstreams: Arc::downgrade(&self.0),
            upstream: tool.upstream.clone(),
            watch: Watch { uri: uri.clone(), client, party, capabilities, subject_token },
            stop: stop.clone(),
            _reservation: reservation,
        };
        let task = tokio::spawn(keeper.run(confirm));
        let subscription = Subscription { task, _stop: stop.drop_guard() };
        let confirmed =
            confirmed.await.unwrap_or_else(|_| Err(CallError::not_sent("it was removed")));
        confirmed.map_err(|error| {
            error.masked(&secrets.matcher()).filtered(secrets.filter.as_deref())
        })?;
        listener.subscribe(&uri, subscription)?;
        Ok(Object::new())
    }
}

impl Keeper {
    /// Only the first attempt is reported, and only if that one works are there others.
    async fn run(self, confirm: oneshot::Sender<Result<(), CallError>>) {
        let (mut confirm, mut backoff) = (Some(confirm), Backoff::default());
        let keeping = async {
            while let Some(backend) = self.backend().filter(|_| !self.stop.is_cancelled()) {
                let Some(sessions) = backend.sessions() else { break };
                let confirmed = || confirm.take().into_iter().for_each(|it| _ = it.send(Ok(())));
                let outcome = sessions.watch(&self.watch, confirmed, self.outdated(&backend)).await;
                if let Some(confirm) = confirm.take() {
                    confirm.send(outcome).ok();
                    break;
                }
                self.stop.run_until_cancelled(backoff.wait()).await;
            }
            self.stop.cancel();
        };
        tokio::join!(keeping, self.stop.run_until_cancelled(self.stop_when_unheard()));
    }

    fn backend(&self) -> Option<Arc<Backend>> {
        self.upstreams.upgrade()?.backend(&self.upstream)
    }

    /// Returns when the subscription is to end, or to move to the successor of `backend`.
    async fn outdated(&self, backend: &Arc<Backend>) {
        let replaced = async {
            while self.backend().is_some_and(|current| Arc::ptr_eq(&current, backend)) {
                sleep(CHECK_INTERVAL).await;
            }
        };
        self.stop.run_until_cancelled(replaced).await;
    }

    async fn stop_when_unheard(&self) {
        let mut last_heard = Instant::now();
        while last_heard.elapsed() < LONGEST_UNHEARD {
            sleep(CHECK_INTERVAL).await;
            if self.watch.client.listener().is_some_and(|listener| listener.has_stream()) {
                last_heard = Instant::now();
            }
        }
        self.stop.cancel();
    }
}
