//! Reading the body of a request, so that a sender who is refused learns why.

use std::future::ready;
use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{DefaultBodyLimit, Request};
use axum::middleware::{self, Next};
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout, timeout_at};

use super::socket::{TRANSFER_TIMEOUT, time_for};
use super::{BodyError, Connection, read_metered};

/// The limit of a route that has no reason for another.
pub const ORDINARY_BODY_BYTES: usize = 2 << 20;

/// How long the rest of a refused body is read and thrown away.
const LINGER: Duration = Duration::from_secs(5);

/// Reads a body of at most `limit` bytes, as [`read_metered`] does. Its sender has 30 seconds, and
/// one more for each 32 KiB that has arrived, so that nobody holds a buffer by never finishing.
pub async fn read_upload<E: From<BodyError>, F: Future<Output = Result<(), E>>>(
    body: Body,
    limit: usize,
    allow: impl FnMut(usize) -> F,
) -> Result<Bytes, E> {
    read_within(TRANSFER_TIMEOUT, body, limit, allow).await
}

async fn read_within<E: From<BodyError>, F: Future<Output = Result<(), E>>>(
    time: Duration,
    mut body: Body,
    limit: usize,
    allow: impl FnMut(usize) -> F,
) -> Result<Bytes, E> {
    let (arrived, start) = (AtomicUsize::new(0), Instant::now());
    let deadline = || start + time + time_for(arrived.load(Relaxed));
    let read = {
        let counted = (&mut body).inspect_frame(|frame| {
            arrived.fetch_add(frame.data_ref().map_or(0, Bytes::len), Relaxed);
        });
        let mut reading = pin!(read_metered(counted, limit, allow));
        loop {
            match timeout_at(deadline(), &mut reading).await {
                Ok(read) => break read,
                Err(_) if Instant::now() < deadline() => {}
                Err(_) => break Err(BodyError::Broken("it did not arrive in time".into()).into()),
            }
        }
    };
    read.inspect_err(|_| discard(body))
}

/// [`read_upload`], bounded by `limit` alone.
pub async fn read_request(body: Body, limit: usize) -> Result<Bytes, BodyError> {
    read_upload(body, limit, |_| ready(Ok(()))).await
}

/// Throws away the body of a refused request. A connection that is closed on a client in
/// mid-upload is reset, and the answer lost.
pub fn discard(mut body: Body) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}

/// Puts [`read_request`] before the extractors of `routes`, whose own refusal names no limit.
pub fn limit_bodies<S: Clone + Send + Sync + 'static>(
    routes: Router<S>,
    limit: usize,
) -> Router<S> {
    let read = move |request: Request, next: Next| async move {
        let (head, body) = request.into_parts();
        // Nobody has been authenticated yet, so the upload counts among the idle connections.
        let connection = head.extensions.get::<Connection>();
        connection.iter().for_each(|connection| connection.set_busy(false));
        let body = read_request(body, limit).await;
        connection.iter().for_each(|connection| connection.set_busy(true));
        match body {
            Ok(body) => Ok(next.run(Request::from_parts(head, body.into())).await),
            Err(error @ BodyError::Broken(_)) => Err((StatusCode::BAD_REQUEST, error.to_string())),
            Err(error) => Err((StatusCode::PAYLOAD_TOO_LARGE, error.to_string())),
        }
    };
    routes.route_layer(DefaultBodyLimit::disable()).route_layer(middleware::from_fn(read))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::{StreamExt, stream};

    use super::*;

    /// Reads a body that brings `first` bytes at once, and then one more every 5 ms, forty times.
    async fn read_trickle_after(first: usize) -> Result<Bytes, BodyError> {
        let trickle = stream::iter(0..40).then(async |_| {
            tokio::time::sleep(Duration::from_millis(5)).await;
            vec![0]
        });
        let chunks = stream::iter([vec![0; first]]).chain(trickle).map(Ok::<_, Infallible>);
        let time = Duration::from_millis(20);
        read_within(time, Body::from_stream(chunks), 4 << 20, |_| ready(Ok(()))).await
    }

    #[tokio::test]
    async fn an_upload_has_time_in_proportion_to_what_has_arrived() {
        let error = read_trickle_after(1).await.unwrap_err();
        assert!(error.to_string().contains("did not arrive in time"), "{error}");
        assert_eq!(read_trickle_after(2_000_000).await.unwrap().len(), 2_000_040);
    }
}
