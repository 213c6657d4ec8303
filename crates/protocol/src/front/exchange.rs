//! Runs a long request, and yields its interim messages and its response.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use custody_evidence::Object;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Stream, stream};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

/// How many messages may wait for a client that reads slowly.
pub const BACKLOG: usize = 256;

/// The work for one request, and the messages that it sends on the way.
///
/// Whoever answers the client also drives the work, so most calls need no task of their own. If they
/// drop it because the client has left, the work moves to a task and still runs to its end.
pub struct Exchange<T: Send + 'static = Object> {
    work: Option<BoxFuture<'static, Option<T>>>,
    interim: Option<mpsc::Receiver<T>>,
    response: Option<T>,
    cancel_on_drop: Option<CancellationToken>,
}

impl<T: Send> Exchange<T> {
    /// `work` yields the response, if there is to be one.
    pub fn new(
        work: impl Future<Output = Option<T>> + Send + 'static,
        interim: Option<mpsc::Receiver<T>>,
        cancel_on_drop: Option<CancellationToken>,
    ) -> Self {
        let work: BoxFuture<'static, _> = match interim {
            None => Box::pin(work),
            // These messages can fill the socket of a client that does not read. Nobody would then
            // drive the work, which may hold a turn that other calls wait for.
            Some(_) => Box::pin(tokio::spawn(work).map(|ended| ended.ok().flatten())),
        };
        Self { work: Some(work), interim, response: None, cancel_on_drop }
    }

    /// The next message for the client; the response comes last. Safe to cancel.
    pub async fn next(&mut self) -> Option<T> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// Whether the response has been handed out.
    pub fn is_finished(&self) -> bool {
        self.work.is_none() && self.response.is_none()
    }

    pub fn into_stream(mut self) -> impl Stream<Item = T> {
        stream::poll_fn(move |cx| self.poll_next(cx))
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        if let Some(Poll::Ready(response)) = self.work.as_mut().map(|work| work.as_mut().poll(cx)) {
            (self.work, self.response) = (None, response);
            self.interim.iter_mut().for_each(mpsc::Receiver::close);
        }
        if let Some(interim) = &mut self.interim
            && let Some(message) = ready!(interim.poll_recv(cx))
        {
            return Poll::Ready(Some(message));
        }
        if self.work.is_some() { Poll::Pending } else { Poll::Ready(self.response.take()) }
    }
}

impl<T: Send> Drop for Exchange<T> {
    fn drop(&mut self) {
        if let Some(work) = self.work.take()
            && let Ok(runtime) = Handle::try_current()
        {
            self.cancel_on_drop.iter().for_each(CancellationToken::cancel);
            runtime.spawn(work);
        }
    }
}
