//! The other arguments that an upstream may take a call's arguments for.
//!
//! A URL or form carries `1` and `"1"` alike. Where an OpenAPI schema names one type, the other is
//! refused. Where nothing does, both are ordinary, so the caller is told of the other value and
//! decides whether the difference matters.

use custody_evidence::{Json, Object};
use percent_encoding::percent_decode_str;
use smol_str::SmolStr;

use super::error::{ArgumentError, Problem};
use super::fields::Fields;
use super::format::{Format, Media, Styled};
use super::route::{Content, Payload, Route};
use super::types::{JsonType, Types};

/// As deep as arguments may be nested at all.
const MAX_KEY_DEPTH: usize = 200;

/// Keys that lead from the arguments to a value.
pub type Path = Vec<SmolStr>;

/// How a call's arguments may look to its upstream.
#[derive(Debug, Default, PartialEq)]
pub struct Lookalikes {
    /// The values that are not sent at all.
    pub omitted: Vec<Path>,
    /// For a place in the arguments, the other values there that the upstream may read.
    pub alternatives: Vec<(Path, Vec<Json>)>,
}

struct Search<'a> {
    found: Lookalikes,
    matters: &'a dyn Fn(&[SmolStr]) -> bool,
}

impl Route {
    /// Checks the types of `arguments`, and finds the lookalikes at each place that `matters`.
    pub(crate) fn lookalikes(
        &self,
        arguments: &Object,
        matters: &dyn Fn(&[SmolStr]) -> bool,
    ) -> Result<Lookalikes, ArgumentError> {
        let (mut search, types) = (Search { found: Lookalikes::default(), matters }, self.types());
        for (name, value) in arguments.iter() {
            let path = vec![name.clone()];
            let outcome = match (self.path.format(name), self.query.format(name), &self.body) {
                (Some(format), ..) => search.value(path, value, format, &types.member(name)),
                (_, Some(_), _) => search.field(&[], name, value, &self.query, &types),
                (.., Some(payload)) if payload.argument.is_none_or(|body| name == body) => {
                    search.body(payload, name, value, &types)
                }
                _ => {
                    search.omit(path);
                    Ok(())
                }
            };
            outcome.map_err(|problem| problem.of(name))?;
            if self.fixed.copies(name) {
                // It is sent inside another argument, perhaps as bare text.
                search.found.omitted.retain(|omitted| omitted[..] != [name.clone()]);
                let copy = search.value(vec![name.clone()], value, Format::BRACKETS, &Types::any());
                copy.map_err(|problem| problem.of(name))?;
            }
            // A rule that names the argument as it is listed is a mistake, which must not let it through.
            let listed = vec![self.names.listed(name).clone()];
            if listed[0] != *name && matters(&listed) {
                search.push(listed, [value.clone()]);
            }
        }
        Ok(search.found)
    }
}

impl Search<'_> {
    fn omit(&mut self, path: Path) {
        if (self.matters)(&path) {
            self.found.omitted.push(path);
        }
    }

    /// Looks at the argument `name`, which is the body or one of its members.
    fn body(
        &mut self,
        payload: &Payload,
        name: &SmolStr,
        value: &Json,
        types: &Types,
    ) -> Result<(), Problem> {
        let path = std::slice::from_ref(name);
        let (fields, multipart) = match &payload.content {
            Content::Form(fields) => (fields, None),
            Content::Multipart(multipart) => (&multipart.fields, Some(multipart)),
            _ => return self.expect_json_types(path, value, &types.member(name)),
        };
        let mut member = |parent: &[SmolStr], key: &SmolStr, value: &Json, types: &Types| {
            let path = [parent, std::slice::from_ref(key)].concat();
            if let Some(multipart) = multipart.filter(|_| (self.matters)(&path)) {
                self.push(path, multipart.other_spellings(key, value));
            }
            self.field(parent, key, value, fields, types)
        };
        match payload.argument.map(|_| types.member(name)) {
            None => member(&[], name, value, types),
            Some(types) => value.members().try_for_each(|(key, it)| member(path, key, it, &types)),
        }
    }

    /// JSON carries its types, but many servers convert `"1"` to the integer that their schema names.
    fn expect_json_types(
        &self,
        path: &[SmolStr],
        value: &Json,
        types: &Types,
    ) -> Result<(), Problem> {
        let kind = JsonType::of(value);
        if value.is_null() || !(self.matters)(path) {
            return Ok(());
        }
        if !types.allows(kind) {
            return Err(Problem::Type { found: kind.names().1, expected: types.description() });
        }
        let item_types = types.items();
        value.items().iter().try_for_each(|it| self.expect_json_types(path, it, &item_types))?;
        value.members().try_for_each(|(key, it)| {
            self.expect_json_types(
                &[path, std::slice::from_ref(key)].concat(),
                it,
                &types.member(key),
            )
        })
    }

    /// Looks at the member `name` of a query or form, which is the object at `parent`.
    fn field(
        &mut self,
        parent: &[SmolStr],
        name: &SmolStr,
        value: &Json,
        fields: &Fields,
        types: &Types,
    ) -> Result<(), Problem> {
        let Some(format) = fields.format(name) else {
            self.omit([parent, std::slice::from_ref(name)].concat());
            return Ok(());
        };
        if let Some((keys, nested)) = as_nested(name, value) {
            let path = [parent, &keys].concat();
            // A rule may only ask whether the outer member is there.
            if (1..=path.len()).any(|length| (self.matters)(&path[..length])) {
                self.push(path, retypings(&nested, &Types::any()).into_iter().chain([nested]));
            }
        }
        self.value(
            [parent, std::slice::from_ref(name)].concat(),
            value,
            format,
            &types.member(name),
        )
    }

    fn value(
        &mut self,
        path: Path,
        value: &Json,
        format: Format,
        types: &Types,
    ) -> Result<(), Problem> {
        if format.omits(value) {
            self.omit(path);
            return Ok(());
        }
        if (self.matters)(&path) {
            expect_types(value, format, types)?;
            self.add_alternatives(path, value, format, types);
        }
        Ok(())
    }

    fn add_alternatives(&mut self, path: Path, value: &Json, format: Format, types: &Types) {
        let mut others = match format {
            Format::Whole(Media::Json) => return,
            Format::Whole(Media::Text) => return self.push(path, retyped(value, types)),
            Format::PerItem(_) => vec![value.clone()],
            Format::Styled(styled) => reread(styled, value, types),
        };
        if let Json::Object(members) = value {
            // An object that is not styled is sent as JSON, so its members keep their types.
            others.retain(|other| other != value);
            match format {
                Format::Styled(_) => self.add_members(&path, members, types),
                _ => others.extend(retyped(value, types)),
            }
        }
        others.extend(regrouped(value, types));
        if format != Format::PerItem(Media::Json) {
            others.extend(others.iter().flat_map(|it| retypings(it, types)).collect::<Vec<_>>());
        }
        self.push(path, others.into_iter().filter(|other| other != value));
    }

    /// Each member is a place of its own, so that any mix of their lookalikes is considered.
    fn add_members(&mut self, path: &[SmolStr], members: &Object, types: &Types) {
        for (key, member) in members.iter() {
            let path = [path, std::slice::from_ref(key)].concat();
            match member {
                _ if !(self.matters)(&path) => {}
                Json::Object(inner) => self.add_members(&path, inner, &types.member(key)),
                _ => self.push(path, retypings(member, &types.member(key))),
            }
        }
    }

    fn push(&mut self, path: Path, values: impl IntoIterator<Item = Json>) {
        let values = distinct(values);
        if !values.is_empty() {
            self.found.alternatives.push((path, values));
        }
    }
}

/// There are never more than a handful.
fn distinct(values: impl IntoIterator<Item = Json>) -> Vec<Json> {
    values.into_iter().fold(Vec::new(), |mut kept, value| {
        kept.extend((!kept.contains(&value)).then_some(value));
        kept
    })
}

/// Checks the type of each value that is sent as bare text. JSON carries its own types.
fn expect_types(value: &Json, format: Format, types: &Types) -> Result<(), Problem> {
    let kind = JsonType::of(value);
    if format != Format::Whole(Media::Json) && !types.allows(kind) {
        return Err(Problem::Type { found: kind.names().1, expected: types.description() });
    }
    match (format, value) {
        (Format::PerItem(media), Json::Array(items)) => {
            let types = types.items();
            items.iter().try_for_each(|item| expect_types(item, Format::Whole(media), &types))
        }
        (Format::Styled(_), Json::Array(items)) => {
            let types = types.items();
            items.iter().try_for_each(|item| expect_types(item, format, &types))
        }
        (Format::Styled(_), Json::Object(members)) => {
            members.iter().try_for_each(|(key, it)| expect_types(it, format, &types.member(key)))
        }
        _ => Ok(()),
    }
}

/// The value of another type that has the same text.
fn retyped(value: &Json, types: &Types) -> Option<Json> {
    let other = match value {
        Json::String(text) => parse_leniently(text)?,
        _ => value.to_exact().into(),
    };
    types.allows(JsonType::of(&other)).then_some(other)
}

/// What a server that expects a number or a boolean commonly makes of `text`.
fn parse_leniently(text: &str) -> Option<Json> {
    let is_one_of = |words: [&str; 3]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    match text.trim().parse::<i64>() {
        Ok(number) => Some(number.into()),
        _ if is_one_of(["true", "yes", "on"]) => Some(true.into()),
        _ if is_one_of(["false", "no", "off"]) => Some(false.into()),
        _ => Json::parse(text).ok().filter(|it| it.as_str().is_none()),
    }
}

/// `value` with its scalars retyped: the strings, the others, and all of them.
fn retypings(value: &Json, types: &Types) -> Vec<Json> {
    let retyping = |(strings, others)| {
        let is_wanted = |scalar: &Json| if scalar.as_str().is_some() { strings } else { others };
        map_scalars(value, types, &|it, types| retyped(it, types).filter(|_| is_wanted(it)))
    };
    let choices = [(true, false), (false, true), (true, true)];
    choices.into_iter().map(retyping).filter(|other| other != value).collect()
}

/// `value` with each scalar in it replaced by what `change` makes of it, if anything.
fn map_scalars(
    value: &Json,
    types: &Types,
    change: &dyn Fn(&Json, &Types) -> Option<Json>,
) -> Json {
    match value {
        Json::Array(items) => {
            let types = types.items();
            items.iter().map(|item| map_scalars(item, &types, change)).collect()
        }
        Json::Object(members) => {
            let changed = members
                .iter()
                .map(|(key, it)| (key.clone(), map_scalars(it, &types.member(key), change)));
            Json::Object(changed.collect())
        }
        scalar => change(scalar, types).unwrap_or_else(|| scalar.clone()),
    }
}

/// The only item of an array, or an array of only this value.
fn regrouped(value: &Json, types: &Types) -> Option<Json> {
    let other = match value.as_array() {
        Some([only]) => only.clone(),
        Some(_) => return None,
        None => vec![value].into(),
    };
    types.allows(JsonType::of(&other)).then_some(other)
}

/// What a server makes of `value` if it decodes first and splits then, as most do.
fn reread(styled: Styled, value: &Json, types: &Types) -> Vec<Json> {
    let value = map_scalars(value, types, &|scalar, _| {
        let text = scalar.as_str().filter(|_| styled.allow_reserved)?;
        Some(Json::from(&*percent_decode_str(text).decode_utf8_lossy()))
    });
    let Some(delimiter) = styled.delimiter() else { return vec![value] };
    let text = |scalar| Media::Text.text(scalar).unwrap_or_default().into_owned();
    let parts: Vec<_> = match &value {
        Json::Array(items) => items.iter().map(text).collect(),
        Json::Object(members) => {
            let between = if styled.explode { '=' } else { delimiter };
            members.iter().map(|(key, member)| format!("{key}{between}{}", text(member))).collect()
        }
        scalar => vec![text(scalar)],
    };
    let joined = parts.join(delimiter.encode_utf8(&mut [0; 4]));
    let parts: Vec<_> = joined.split(delimiter).collect();
    let members: Object = match styled.explode {
        true => parts.iter().filter_map(|part| part.split_once('=')).collect(),
        false => parts.as_chunks().0.iter().map(|[key, member]| (*key, *member)).collect(),
    };
    let readings = [Json::from(&joined), parts.into(), members.into()];
    let fits = |it: &Json| {
        types.allows(JsonType::of(it)) && it.as_object().is_none_or(|it| !it.is_empty())
    };
    // The parts are all text now. Where the schema has other types, the server has those.
    let as_expected = |text: &Json, types: &Types| {
        retyped(text, types).filter(|_| !types.allows(JsonType::String))
    };
    let readings =
        readings.iter().filter(|it| fits(it)).map(|it| map_scalars(it, types, &as_expected));
    readings.chain([value]).collect()
}

/// Where many servers put the value of a name with brackets: `a[b]` in an object, `a[]` in an array.
fn as_nested(name: &str, value: &Json) -> Option<(Path, Json)> {
    let is_index = |key: &str| key.bytes().all(|byte| byte.is_ascii_digit());
    let (first, rest) = name.split_once('[')?;
    let keys: Vec<_> =
        rest.split('[').map(|key| key.trim_end_matches(']')).take(MAX_KEY_DEPTH).collect();
    let (outer, inner) =
        keys.split_at(keys.iter().position(|key| is_index(key)).unwrap_or(keys.len()));
    let wrap = |value: Json, key: &&str| match value {
        // A parameter named `a[]` repeats its name for each item of its own array.
        Json::Array(_) if key.is_empty() => value,
        _ if is_index(key) => vec![value].into(),
        _ => Object::new().with(*key, value).into(),
    };
    let path = [first].iter().chain(outer).map(SmolStr::new).collect();
    Some((path, inner.iter().rev().fold(value.clone(), wrap)))
}
