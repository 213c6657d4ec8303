//! How an HTTP response becomes a tool's result.

use custody_evidence::encoding::base64;
use custody_evidence::{Json, Object, object};
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use http::response::Parts;
use mime::Mime;

use super::charset;
use super::media::{MediaKind, kind_of};
use crate::text_result;
use crate::wire::headers;

/// MCP wants a URI for embedded content. The request's own would show the upstream's address.
const BODY_URI: &str = "custody:response-body";
/// The headers that an agent needs to find the next page, what it has just created, or when to ask again.
const KEPT_HEADERS: [&str; 3] = ["Link", "Location", "Retry-After"];

/// The body as text if it can be read as text without loss, and otherwise as its very bytes.
pub fn result(head: &Parts, body: &[u8]) -> Object {
    let mut result = match body {
        [] => text_result(object! {"status": u32::from(head.status.as_u16())}.to_compact()),
        _ => content(headers::text(&head.headers, &CONTENT_TYPE).unwrap_or_default(), body),
    };
    if let Some(Json::Array(items)) = result.get_mut("content") {
        items.extend(
            kept_headers(&head.headers).map(|text| object! {"type": "text", "text": text}.into()),
        );
    }
    result.with_some("isError", (!head.status.is_success()).then_some(true))
}

/// They are content and not `_meta`, because hosts show a model only the content.
fn kept_headers(headers: &HeaderMap) -> Option<String> {
    let lines = KEPT_HEADERS.into_iter().flat_map(|name| {
        headers
            .get_all(name)
            .iter()
            .map(move |it| format!("{name}: {}", String::from_utf8_lossy(it.as_bytes())))
    });
    Some(Vec::from_iter(lines).join("\n")).filter(|text| !text.is_empty())
}

fn content(content_type: &str, body: &[u8]) -> Object {
    // The parameters are read apart from the type, because servers get their syntax wrong.
    let mut parts = content_type.split(';').map(str::trim);
    let media_type: Option<Mime> = parts.next().and_then(|essence| essence.parse().ok());
    let charset = parts.filter_map(|part| part.split_once('=')).find_map(|(name, value)| {
        name.eq_ignore_ascii_case("charset").then(|| value.trim_matches(['"', '\'']))
    });
    let kind = media_type.as_ref().map_or(MediaKind::Other, kind_of);
    let text = match kind {
        MediaKind::Json | MediaKind::Form | MediaKind::Text => charset::decode(body, charset),
        MediaKind::Image | MediaKind::Audio => None,
        // Some frameworks add a charset to every type, so it does not show that this is text.
        MediaKind::Other | MediaKind::Multipart => {
            str::from_utf8(body).ok().filter(|text| is_printable(text)).map(Into::into)
        }
    };
    if let Some(text) = text {
        return text_result(&*text);
    }
    let media_type = media_type.unwrap_or(mime::APPLICATION_OCTET_STREAM);
    let (essence, data) = (media_type.essence_str(), base64(body));
    let item = match kind {
        MediaKind::Image => object! {"type": "image", "data": data, "mimeType": essence},
        MediaKind::Audio => object! {"type": "audio", "data": data, "mimeType": essence},
        _ => {
            let resource = object! {"uri": BODY_URI, "mimeType": essence, "blob": data};
            object! {"type": "resource", "resource": resource}
        }
    };
    object! {"content": vec![item]}
}

fn is_printable(text: &str) -> bool {
    text.bytes().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}
