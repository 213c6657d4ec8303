//! The `name=value` pairs of a query or a form.
//!
//! Each name on the wire belongs to one argument. Otherwise a rule about an argument could be passed
//! by sending the same pairs through another.

use custody_evidence::Object;

use super::error::{ArgumentError, Problem};
use super::format::{Format, encode, plain_key};
use super::types::{JsonType, Types};

pub struct Field {
    pub name: String,
    pub format: Format,
}

#[derive(Default)]
pub struct Fields {
    pub declared: Vec<Field>,
    /// How all other members are sent, if they are.
    pub others: Option<Format>,
}

/// A query or form that is being written.
pub struct Pairs {
    pub text: String,
    /// The names that it began with, which no argument may set.
    fixed: Vec<String>,
    limit: usize,
}

impl Pairs {
    /// Begins with the pairs in `fixed`, and takes more up to `limit` bytes in all.
    pub fn new(fixed: String, limit: usize) -> Self {
        let names = url::form_urlencoded::parse(fixed.as_bytes()).map(|(name, _)| name.into());
        Self { fixed: names.collect(), text: fixed, limit }
    }

    fn push(&mut self, name: &str, encoded_value: &str) -> Result<(), Problem> {
        if self.fixed.iter().any(|fixed| overlap(fixed, name)) {
            return Err(Problem::Fixed(name.into()));
        }
        let lead = if self.text.is_empty() { "" } else { "&" };
        self.text.extend([lead, &encode(name), "=", encoded_value]);
        if self.text.len() > self.limit { Err(Problem::TooLong(self.limit)) } else { Ok(()) }
    }
}

impl Fields {
    /// The members in `names`, or else all members, each in `format`.
    pub fn listed_or_all(names: Option<&[String]>, format: Format) -> Self {
        let field = |name: &String| Field { name: name.clone(), format };
        let declared = names.unwrap_or_default().iter().map(field).collect();
        Self { declared, others: names.is_none().then_some(format) }
    }

    /// Makes sure that the member `name` is sent.
    pub fn include(&mut self, name: &str, format: Format) {
        if self.format(name).is_none() {
            self.declared.push(Field { name: name.into(), format });
        }
    }

    /// How the member `name` is sent, if it is.
    pub fn format(&self, name: &str) -> Option<Format> {
        self.field(name).map(|field| field.format).or(self.others)
    }

    fn field(&self, name: &str) -> Option<&Field> {
        self.declared.iter().find(|field| field.name == name)
    }

    /// Writes those of `members` that belong here. `types` describes the object that they form.
    pub fn write(
        &self,
        members: &Object,
        types: &Types,
        pairs: &mut Pairs,
    ) -> Result<(), ArgumentError> {
        let owners = Owners::new(self, types);
        for (name, value) in members.iter() {
            let Some(format) = self.format(name) else { continue };
            let declared = self.field(name).map(|field| field.name.as_str());
            if declared.is_none() && format == Format::BRACKETS {
                // The name `a[b]` would pass for a member of the argument `a`.
                plain_key(name).map_err(|problem| problem.of(name))?;
            }
            let types = types.member(name);
            let is_spread = format.spreads_objects() && JsonType::of(value) == JsonType::Object;
            let mut emit = |sent: &str, encoded: &str| {
                if is_spread && sent == name && !types.is_only(JsonType::Object) {
                    return Err(Problem::Key(sent.into()));
                }
                match declared {
                    Some(field) if !is_spread => owners.expect_undeclared(sent, field)?,
                    _ => owners.expect_owner(sent, declared)?,
                }
                pairs.push(sent, encoded)
            };
            format.write(name, value, &types, &mut emit).map_err(|problem| problem.of(name))?;
        }
        Ok(())
    }
}

/// Says which argument a name on the wire belongs to.
struct Owners<'a> {
    declared: &'a [Field],
    /// The fields that may be objects whose keys become names. Those that must be come first.
    spreading: Vec<(&'a str, Types<'a>)>,
}

impl<'a> Owners<'a> {
    fn new(fields: &'a Fields, types: &Types<'a>) -> Self {
        let spreading = fields.declared.iter().filter(|field| field.format.spreads_objects());
        let mut spreading: Vec<_> = spreading
            .map(|field| (field.name.as_str(), types.member(&field.name)))
            .filter(|(_, types)| types.allows(JsonType::Object))
            .collect();
        spreading.sort_by_key(|(_, types)| !types.is_only(JsonType::Object));
        Self { declared: &fields.declared, spreading }
    }

    /// Checks a name that the declared `field` derives from its own, such as `field[key]`.
    fn expect_undeclared(&self, name: &str, field: &str) -> Result<(), Problem> {
        match name != field && self.declared.iter().any(|other| other.name == name) {
            true => Err(Problem::Taken { name: name.into(), owner: name.into() }),
            false => Ok(()),
        }
    }

    /// Checks a name that the agent chose: a key of the object `sender`, or an undeclared member.
    fn expect_owner(&self, name: &str, sender: Option<&str>) -> Result<(), Problem> {
        let declared = self.declared.iter().map(|field| field.name.as_str());
        let spreading = |fits: &dyn Fn(&Types) -> bool| {
            self.spreading.iter().find(|(_, types)| fits(types)).map(|(field, _)| *field)
        };
        let owner = (declared.filter(|field| Some(*field) != sender).find(|it| overlap(it, name)))
            .or_else(|| spreading(&|types| types.lists(name)))
            .or_else(|| spreading(&|types| types.is_open()));
        match owner {
            _ if owner == sender => Ok(()),
            Some(owner) => Err(Problem::Taken { name: name.into(), owner: owner.into() }),
            None => Err(Problem::Unlisted(name.into())),
        }
    }
}

/// Whether a server may take two names for one, or one for a part of the other, as `a[b]` is of `a`.
pub fn overlap(one: &str, other: &str) -> bool {
    let (short, long) = if one.len() <= other.len() { (one, other) } else { (other, one) };
    let (start, rest) = long.as_bytes().split_at(short.len());
    start.eq_ignore_ascii_case(short.as_bytes()) && matches!(rest, [] | [b'[', ..])
}
