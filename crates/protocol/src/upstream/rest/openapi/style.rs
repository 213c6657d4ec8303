//! The format in which a document wants a parameter or a form's member written.

use std::collections::BTreeSet;

use custody_evidence::{Json, Object};

use crate::upstream::rest::fields::{Field, Fields};
use crate::upstream::rest::format::{Format, Media, Style, Styled};
use crate::upstream::rest::media::{MediaKind, kind_of};

/// The styles that OpenAPI allows in each place. The first is the default.
pub const PATH_STYLES: [(&str, Style); 3] =
    [("simple", Style::Simple), ("label", Style::Label), ("matrix", Style::Matrix)];
pub const QUERY_STYLES: [(&str, Style); 4] = [
    ("form", Style::Form),
    ("spaceDelimited", Style::SpaceDelimited),
    ("pipeDelimited", Style::PipeDelimited),
    ("deepObject", Style::DeepObject),
];

pub fn parameter_format(parameter: &Json, styles: &[(&str, Style)]) -> Format {
    match parameter["content"].members().next() {
        Some((media_type, _)) => Format::Whole(media(media_type)),
        None => styled(parameter, styles),
    }
}

pub fn form_fields(properties: &Object, encodings: &Json) -> Fields {
    let field = |name: &str| {
        let encoding = &encodings[name];
        let has_style =
            ["style", "explode", "allowReserved"].iter().any(|it| encoding.get(it).is_some());
        let format = match has_style {
            true => styled(encoding, &QUERY_STYLES),
            false => Format::PerItem(encoding["contentType"].as_str().map_or(Media::Text, media)),
        };
        Field { name: name.into(), format }
    };
    let encoded = encodings.as_object().into_iter().flat_map(Object::keys);
    let names = BTreeSet::from_iter(properties.keys().chain(encoded));
    Fields {
        declared: names.into_iter().map(field).collect(),
        others: Some(Format::PerItem(Media::Text)),
    }
}

/// The format that a parameter or an encoding asks for. A style that is not allowed there counts as none.
fn styled(source: &Json, styles: &[(&str, Style)]) -> Format {
    let (_, style) =
        *styles.iter().find(|(name, _)| source["style"] == *name).unwrap_or(&styles[0]);
    Format::Styled(Styled {
        style,
        explode: source["explode"].as_bool().unwrap_or(style == Style::Form),
        // In a path it would let a value add segments.
        allow_reserved: source["allowReserved"].is_true() && styles == QUERY_STYLES,
    })
}

fn media(media_type: &str) -> Media {
    let is_json = media_type.parse().is_ok_and(|it| kind_of(&it) == MediaKind::Json);
    if is_json { Media::Json } else { Media::Text }
}
