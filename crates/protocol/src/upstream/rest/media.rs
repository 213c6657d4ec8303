//! What a media type says about its content.

use mime::Mime;

/// The subtypes of `application` that are text without saying so in a suffix.
const TEXT_SUBTYPES: [&str; 10] = [
    "graphql",
    "javascript",
    "jsonl",
    "ndjson",
    "sql",
    "toml",
    "x-ndjson",
    "x-yaml",
    "xml",
    "yaml",
];

/// In the order of preference for a request's body.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MediaKind {
    Json,
    Form,
    Multipart,
    Text,
    Image,
    Audio,
    Other,
}

pub fn kind_of(media_type: &Mime) -> MediaKind {
    let suffix = media_type.suffix().map(|suffix| suffix.as_str());
    match (media_type.type_().as_str(), media_type.subtype().as_str(), suffix) {
        (_, "json", None) | (.., Some("json")) => MediaKind::Json,
        ("application", "x-www-form-urlencoded", _) => MediaKind::Form,
        ("text", ..) | (.., Some("xml" | "yaml")) => MediaKind::Text,
        ("application", subtype, None) if TEXT_SUBTYPES.contains(&subtype) => MediaKind::Text,
        ("image", ..) => MediaKind::Image,
        ("audio", ..) => MediaKind::Audio,
        ("multipart", ..) => MediaKind::Multipart,
        _ => MediaKind::Other,
    }
}
