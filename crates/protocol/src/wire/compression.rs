//! Undoing the content codings of an answer as it streams in.
//!
//! We ask for `identity`, but some servers and CDNs compress all the same. Whoever reads the body
//! bounds its size, so the bound applies to the decompressed bytes.

use std::io;
use std::pin::Pin;

use async_compression::tokio::bufread::{DeflateDecoder, GzipDecoder, ZlibDecoder};
use axum::body::Body;
use futures_util::{TryStreamExt, stream};
use http::Response;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, TRANSFER_ENCODING};
use tokio::io::{AsyncBufReadExt, AsyncRead};
use tokio::task::coop;
use tokio_util::io::{ReaderStream, StreamReader};

/// Two happen when a proxy compresses what the server did already.
const MAX_CODINGS: usize = 2;
const CHUNK_BYTES: usize = 32 << 10;

/// `response` with a plain body. A coding that is unknown or broken makes reading the body fail.
pub fn decompress(response: Response<Body>) -> Response<Body> {
    let headers = response.headers();
    let values = headers.get_all(CONTENT_ENCODING).iter().chain(headers.get_all(TRANSFER_ENCODING));
    let codings: Vec<_> = values
        .flat_map(|value| value.as_bytes().split(|byte| *byte == b',').map(<[u8]>::trim_ascii))
        .filter(|coding| !is_plain(coding))
        .map(|coding| String::from_utf8_lossy(coding).to_ascii_lowercase())
        .take(MAX_CODINGS + 1)
        .collect();
    if codings.is_empty() {
        return response;
    }
    let (mut head, mut body) = response.into_parts();
    head.headers.remove(CONTENT_ENCODING);
    head.headers.remove(CONTENT_LENGTH);
    if codings.len() > MAX_CODINGS {
        let error = io::Error::other(format!("it has more than {MAX_CODINGS} content codings"));
        return Response::from_parts(
            head,
            Body::from_stream(stream::iter([Err::<Vec<u8>, _>(error)])),
        );
    }
    for coding in codings.into_iter().rev() {
        let chunks = stream::once(decoder(coding, body))
            .map_ok(|reader| ReaderStream::with_capacity(reader, CHUNK_BYTES))
            .try_flatten();
        // A little input can make much output, in which other tasks must get their turn.
        body = Body::from_stream(chunks.and_then(async |chunk| {
            coop::consume_budget().await;
            Ok(chunk)
        }));
    }
    Response::from_parts(head, body)
}

/// hyper undoes `chunked`. Some servers put `none` or a charset where the coding belongs.
fn is_plain(coding: &[u8]) -> bool {
    ["", "chunked", "identity", "none", "utf-8"]
        .iter()
        .any(|it| coding.eq_ignore_ascii_case(it.as_bytes()))
}

async fn decoder(coding: String, body: Body) -> io::Result<Pin<Box<dyn AsyncRead + Send>>> {
    let mut input = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
    let Some(&first) = input.fill_buf().await?.first() else {
        // A 204 may name the coding that its body would have had.
        return Ok(Box::pin(input));
    };
    match coding.as_str() {
        "gzip" | "x-gzip" => {
            let mut decoder = GzipDecoder::new(input);
            decoder.multiple_members(true);
            Ok(Box::pin(decoder))
        }
        // HTTP's `deflate` is zlib, which names its method first. Some servers leave the wrapper out.
        "deflate" if first & 0x8f == 0x08 => Ok(Box::pin(ZlibDecoder::new(input))),
        "deflate" => Ok(Box::pin(DeflateDecoder::new(input))),
        _ => Err(io::Error::other(format!(
            "it has the content coding {coding:?}, and only gzip and deflate can be read; have the upstream honour Accept-Encoding"
        ))),
    }
}
