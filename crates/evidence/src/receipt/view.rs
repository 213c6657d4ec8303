//! The typed view through which a receipt or an authorization is read.

use uuid::Uuid;

use super::field::*;
use super::{GATEWAY_KIND, Status};
use crate::{Digest, Json, Object, Refusal, Time};

/// A borrowed view of the predicate of a receipt, an authorization or an intent.
///
/// It copies nothing and rejects nothing, because any value may be withheld, or may come from
/// another implementation. A member that is missing or has another type reads as `None`.
#[derive(Clone, Copy, Debug)]
pub struct Predicate<'a>(pub &'a Object);

/// A type that a [`Field`] can have.
pub trait FromJson<'a>: Sized {
    /// The value that `json` holds, if it is of this type.
    fn from_json(json: &'a Json) -> Option<Self>;
}

macro_rules! from_json {
    ($($type:ty => $read:ident),*) => {$(
        impl<'a> FromJson<'a> for $type {
            fn from_json(json: &'a Json) -> Option<Self> {
                json.$read()
            }
        }
    )*};
}

from_json!(&'a str => as_str, &'a [Json] => as_array, bool => as_bool, u64 => as_u64);
from_json!(Uuid => parse_str, Time => parse_str, Digest => parse_str);

impl<'a> Predicate<'a> {
    /// The predicate of an in-toto `statement`. It is empty if the statement has none.
    pub fn of(statement: &'a Json) -> Self {
        static EMPTY: Object = Object::new();
        Self(statement[super::PREDICATE].as_object().unwrap_or(&EMPTY))
    }

    /// The JSON of a member, if the member is there. It may be `null`, or a commitment.
    pub fn find<T>(self, field: Field<T>) -> Option<&'a Json> {
        let (part, keys) = field.path().split_first()?;
        self.0.get(part)?.at(keys)
    }

    /// Whether a member is there, whatever it holds.
    pub fn has<T>(self, field: Field<T>) -> bool {
        self.find(field).is_some()
    }

    /// The JSON of a member, or `null` if it is missing.
    pub fn json<T>(self, field: Field<T>) -> &'a Json {
        self.find(field).unwrap_or(&Json::Null)
    }

    /// The value of a member, if it is there and has its type.
    pub fn get<T: FromJson<'a>>(self, field: Field<T>) -> Option<T> {
        T::from_json(self.find(field)?)
    }

    /// The strings in a list. There are none if the list is missing or withheld.
    pub fn strings(self, list: Field<&[Json]>) -> impl Iterator<Item = &'a str> + use<'a> {
        self.json(list).items().iter().filter_map(Json::as_str)
    }

    /// Whether `other` has the same JSON in a member. A missing member counts as `null`.
    pub fn agrees_with<T: Copy>(self, other: Predicate<'_>, field: Field<T>) -> bool {
        self.json(field) == other.json(field)
    }

    /// The `provenance` of the part that holds `field`.
    pub fn provenance<T>(self, field: Field<T>) -> &'a Json {
        &self.0[field.path()[0]][PROVENANCE.key()]
    }

    /// The name of each fact, and a view from which to read its `FACT_*` members.
    pub fn facts(self) -> impl Iterator<Item = (&'a str, Self)> {
        let facts = self.json(FACTS).members();
        facts.map(|(name, fact)| {
            (name.as_str(), fact.as_object().map_or(Self::of(&Json::Null), Self))
        })
    }

    /// Whether the issuer says that it is a gateway.
    pub fn is_from_gateway(self) -> bool {
        self.get(ISSUER_KIND) == Some(GATEWAY_KIND)
    }

    /// Whether it only tells what became of an earlier call, so that no policy was asked about it.
    pub fn is_follow_up(self) -> bool {
        self.has(RECONCILIATION) || self.has(TASK)
    }

    /// The member with the arguments that were sent. A reconciliation's `args` may be templates.
    pub fn sent_args(self) -> Field {
        if self.has(RECONCILIATION_SENT) { RECONCILIATION_SENT } else { ARGS }
    }

    /// The entries of `policy.errors`: rules that failed, or why the policy was never asked.
    pub fn refusals(self) -> impl Iterator<Item = Refusal> {
        self.strings(POLICY_ERRORS).map(Refusal::parse)
    }

    /// What a list shows of the call. It is `None` unless the predicate has an id and a time.
    pub fn summary(self) -> Option<Summary> {
        let text = |field| self.get::<&str>(field).unwrap_or_default().to_owned();
        Some(Summary {
            id: self.get(RECEIPT_ID)?,
            time: self.get(TIMESTAMP)?,
            agent: text(AGENT_ID),
            principal: text(PRINCIPAL_ID),
            tool: text(TOOL_NAME),
            status: self.get(EXECUTION_STATUS),
        })
    }
}

/// What a list of receipts shows of each, and filters by.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Summary {
    /// The receipt's id.
    pub id: Uuid,
    /// When the call arrived.
    pub time: Time,
    /// The agent's name.
    pub agent: String,
    /// The principal's name; empty in a receipt that claims none.
    pub principal: String,
    /// The tool's name.
    pub tool: String,
    /// How the call ended; an authorization or an intent does not say.
    pub status: Option<Status>,
}
