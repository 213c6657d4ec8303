//! A `multipart/form-data` body.

use std::collections::BTreeMap;
use std::slice;

use custody_evidence::encoding::from_base64;
use custody_evidence::{Json, Object, object};
use mime::Mime;
use percent_encoding::percent_decode_str;
use smol_str::SmolStr;
use uuid::Uuid;

use super::error::{ArgumentError, Problem};
use super::fields::{Fields, Pairs};
use super::format::Format;
use super::route::TypedBody;
use super::types::Types;
use crate::wire::headers::JSON;

pub const MEDIA_TYPE: &str = "multipart/form-data";
const FILE_MEMBERS: [&str; 3] = ["content", "filename", "contentType"];

pub struct Multipart {
    pub fields: Fields,
    /// The members that are files.
    pub files: Vec<SmolStr>,
    /// The media types that the document gives to members.
    pub content_types: BTreeMap<SmolStr, Mime>,
}

/// A file as an agent gives it, with the defaults filled in.
struct File<'a> {
    /// In base64.
    content: &'a str,
    filename: &'a str,
    content_type: &'a str,
}

/// A body that is being written.
struct Parts {
    /// It is random, so no value can hold it.
    boundary: String,
    bytes: Vec<u8>,
    limit: usize,
}

/// The schema of a file: its bytes in base64, alone or with a name.
pub fn file_schema() -> Object {
    let content = object! {"type": "string", "contentEncoding": "base64", "description": "The file's bytes in base64."};
    let members = object! {
        "content": &content,
        "filename": object! {"type": "string", "description": "The file's name, with its extension."},
        "contentType": object! {"type": "string", "description": "The file's media type."},
    };
    let named = object! {"type": "object", "properties": members, "required": vec!["content"], "additionalProperties": false};
    object! {"anyOf": vec![named, content]}
}

/// `text` as a media type, if it can stand in a part's header.
pub fn media_type(text: &str) -> Option<Mime> {
    text.parse().ok().filter(|_| !text.contains(char::is_control))
}

impl Multipart {
    /// The body's `Content-Type` and its bytes. Files come last, as servers that stream them expect.
    pub fn write(
        &self,
        members: &Object,
        types: &Types,
        limit: usize,
    ) -> Result<TypedBody, ArgumentError> {
        let mut parts =
            Parts { boundary: Uuid::new_v4().simple().to_string(), bytes: Vec::new(), limit };
        // The members are written as a form first, so that the same rules hold for their names.
        let (mut others, mut form) = (members.clone(), Pairs::new(String::new(), limit));
        others.retain(|name, _| self.files.iter().all(|file| file != name));
        self.fields.write(&others, types, &mut form)?;
        for (name, value) in form.text.split('&').filter_map(|pair| pair.split_once('=')) {
            let name = percent_decode_str(name).decode_utf8_lossy();
            let (content_type, value) = (
                self.content_type(&name, &others[&*name]),
                Vec::from_iter(percent_decode_str(value)),
            );
            parts.push(&name, None, content_type, &value).map_err(|problem| problem.of(&name))?;
        }
        for (name, value) in
            members.iter().filter(|(name, it)| self.files.contains(name) && !it.is_null())
        {
            let mut files = value.as_array().unwrap_or(slice::from_ref(value)).iter();
            files
                .try_for_each(|file| parts.push_file(name, &self.file(name, file)?))
                .map_err(|problem| problem.of(name))?;
        }
        Ok(parts.finish())
    }

    /// The other values that stand for the same files as `value`, if the member `name` is a file.
    pub fn other_spellings(&self, name: &SmolStr, value: &Json) -> Vec<Json> {
        let respell = |spell: fn(&File) -> Json| {
            let spell = |value| self.file(name, value).ok().map(|file| spell(&file));
            value.as_array().map_or_else(|| spell(value), |files| files.iter().map(spell).collect())
        };
        let spellings: [fn(&File) -> Json; 2] = [
            |file| file.content.into(),
            |file| {
                object! {"content": file.content, "filename": file.filename, "contentType": file.content_type}.into()
            },
        ];
        let all = spellings.into_iter().filter(|_| self.files.contains(name)).filter_map(respell);
        all.filter(|other| other != value).collect()
    }

    /// The media type of a part that is no file. Plain text needs none.
    fn content_type(&self, name: &str, value: &Json) -> Option<&str> {
        let is_whole = matches!(self.fields.format(name), Some(Format::PerItem(_)));
        let is_json = is_whole && value.items().first().unwrap_or(value).as_object().is_some();
        self.content_types.get(name).map(Mime::as_ref).or(is_json.then_some(JSON))
    }

    fn file<'a>(&'a self, name: &'a str, value: &'a Json) -> Result<File<'a>, Problem> {
        if value
            .members()
            .any(|(key, it)| !FILE_MEMBERS.contains(&key.as_str()) || it.as_str().is_none())
        {
            return Err(Problem::File);
        }
        let usual_type =
            self.content_types.get(name).map_or("application/octet-stream", Mime::as_ref);
        Ok(File {
            content: value.as_str().or(value["content"].as_str()).ok_or(Problem::File)?,
            filename: value["filename"].as_str().unwrap_or(name),
            content_type: value["contentType"].as_str().unwrap_or(usual_type),
        })
    }
}

impl Parts {
    fn push_file(&mut self, name: &str, file: &File) -> Result<(), Problem> {
        let bytes = from_base64(file.content).map_err(|_| Problem::File)?;
        // Many servers cut a path down to its last segment, and take a part with an empty name for text.
        if file.filename.is_empty()
            || file.filename.contains('/')
            || media_type(file.content_type).is_none()
        {
            return Err(Problem::File);
        }
        self.push(name, Some(file.filename), Some(file.content_type), &bytes)
    }

    fn push(
        &mut self,
        name: &str,
        filename: Option<&str>,
        content_type: Option<&str>,
        content: &[u8],
    ) -> Result<(), Problem> {
        let mut head =
            format!("--{}\r\nContent-Disposition: form-data; name={}", self.boundary, quote(name)?);
        if let Some(filename) = filename {
            head.extend(["; filename=", &quote(filename)?]);
        }
        if let Some(content_type) = content_type {
            head.extend(["\r\nContent-Type: ", content_type]);
        }
        for piece in [head.as_bytes(), b"\r\n\r\n", content, b"\r\n"] {
            self.bytes.extend_from_slice(piece);
        }
        if self.bytes.len() > self.limit { Err(Problem::TooLong(self.limit)) } else { Ok(()) }
    }

    fn finish(mut self) -> TypedBody {
        self.bytes.extend(format!("--{}--\r\n", self.boundary).into_bytes());
        let content_type = format!("{MEDIA_TYPE}; boundary={}", self.boundary);
        (content_type.try_into().expect("hex digits fit in a header"), self.bytes)
    }
}

/// Servers disagree on how escapes work in these quotes, so a name that has or needs one is refused.
fn quote(name: &str) -> Result<String, Problem> {
    let is_escape = percent_decode_str(name).count() != name.len();
    match is_escape || name.contains(|it: char| it.is_control() || matches!(it, '"' | '\\')) {
        true => Err(Problem::PartName(name.into())),
        false => Ok(format!("\"{name}\"")),
    }
}
