//! A path with `{name}` placeholders.

use custody_evidence::{Json, Object};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::error::{ArgumentError, Problem};
use super::fields::Field;
use super::format::{Format, Media};

const IN_TEMPLATE: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>').add(b'`');

pub struct Template {
    /// Each placeholder, after the text that leads up to it.
    parts: Vec<(String, Field)>,
    end: String,
}

impl Template {
    /// Each placeholder takes a string as it is and anything else as JSON, until it is given a format.
    pub fn parse(path: &str) -> Result<Self, String> {
        let literal = |text| utf8_percent_encode(text, IN_TEMPLATE).to_string();
        let rooted = format!("/{}", path.trim_start_matches('/'));
        let (mut parts, mut rest) = (Vec::new(), rooted.as_str());
        while let Some((before, after)) = rest.split_once('{') {
            let (name, after) = after
                .split_once('}')
                .ok_or_else(|| format!("the path {path:?} has a `{{` without a `}}`"))?;
            let field = Field { name: name.into(), format: Format::Whole(Media::Text) };
            parts.push((literal(before), field));
            rest = after;
        }
        Ok(Self { parts, end: literal(rest) })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().map(|(_, field)| field.name.as_str())
    }

    pub(super) fn format(&self, name: &str) -> Option<Format> {
        self.parts.iter().find(|(_, field)| field.name == name).map(|(_, field)| field.format)
    }

    pub(super) fn set_format(&mut self, name: &str, format: Format) {
        let fields = self.parts.iter_mut().map(|(_, field)| field);
        fields.filter(|field| field.name == name).for_each(|field| field.format = format);
    }

    pub fn fill(&self, arguments: &Object) -> Result<String, ArgumentError> {
        let (mut path, mut ends) = (String::new(), Vec::new());
        for (at, (before, Field { name, .. })) in self.parts.iter().enumerate() {
            let value = self.value(at, arguments).map_err(|problem| problem.of(name))?;
            path.extend([before.as_str(), &value]);
            ends.push(path.len());
        }
        path.push_str(&self.end);
        let mut start = 0;
        for segment in path.split('?').next().unwrap_or_default().split('/') {
            if has_dot_segment(segment) {
                let culprit = self.names().zip(&ends).find(|(_, end)| **end > start);
                return Err(Problem::DotSegment.of(culprit.map_or("", |(name, _)| name)));
            }
            start += segment.len() + 1;
        }
        Ok(path)
    }

    /// The text for the placeholder number `at`.
    fn value(&self, at: usize, arguments: &Object) -> Result<String, Problem> {
        let Field { name, format } = &self.parts[at].1;
        let value = arguments.get(name).ok_or(Problem::MissingFromPath)?;
        let text = format.in_path(name, value)?;
        if text.is_empty() {
            return Err(Problem::MissingFromPath);
        }
        if format.spreads_objects() && format.path_prefix() == ";" {
            self.expect_own_keys(name, value)?;
        }
        // In `{a}-{b}`, a dash in either value would let the server cut the segment elsewhere.
        for separator in [at, at + 1].into_iter().filter_map(|at| self.separator_before(at)) {
            if separator.is_empty() {
                return Err(Problem::Unseparated);
            }
            let is_named = separator == ";" && !format.path_prefix().is_empty();
            if !is_named && decode(&text[format.path_prefix().len()..]).contains(&separator) {
                return Err(Problem::Separator(separator));
            }
        }
        Ok(text)
    }

    /// The keys of an exploded matrix object stand beside the names of the other parameters.
    fn expect_own_keys(&self, name: &str, value: &Json) -> Result<(), Problem> {
        match self.names().find(|other| *other != name && value.get(other).is_some()) {
            Some(other) => Err(Problem::Taken { name: other.into(), owner: other.into() }),
            None => Ok(()),
        }
    }

    /// What separates the placeholder number `at` from the one before, if they share a segment.
    fn separator_before(&self, at: usize) -> Option<String> {
        let (before, field) = self.parts.get(at).filter(|_| at > 0)?;
        (!before.contains(['/', '?', '&'])).then(|| decode(before) + field.format.path_prefix())
    }
}

/// Encoding is not enough: some servers decode `%2F` before they resolve dots, and some stop at `;`.
fn has_dot_segment(segment: &str) -> bool {
    decode(segment)
        .split(['/', '\\'])
        .any(|part| matches!(part.split(';').next(), Some("." | "..")))
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}
