//! The identity by which callers are given separate upstream sessions.

use custody_evidence::{Digest, Json, Object};

use crate::Profile;

/// One caller acting for one principal. An upstream that keeps state has a session for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Party {
    /// Names the party, on every replica and under every renewal of its grant.
    pub id: Digest,
    /// Names its principal, whose parties together get only a share of an upstream's sessions.
    pub principal: Digest,
    /// Names the grant that it holds or was delegated from, whose parties get a smaller share.
    pub grant: Digest,
    /// Whether it is the only caller that this process can have, as over stdio.
    pub is_alone: bool,
    /// The kind of client that it calls with, which a session with a legacy upstream is opened for.
    pub client: Profile,
}

impl Party {
    /// A party that shares its principal and its grant with no other.
    pub fn new(id: Digest) -> Self {
        Self { id, principal: id, grant: id, is_alone: false, client: Profile::default() }
    }

    /// The party as it is stored, and as a bridge is told of it.
    pub fn to_object(self) -> Object {
        (self.client.to_object())
            .with("id", self.id)
            .with("principal", self.principal)
            .with("grant", self.grant)
            .with_some("alone", self.is_alone.then_some(true))
    }

    /// Reads what [`to_object`](Self::to_object) wrote.
    pub fn from_json(json: &Json) -> Option<Self> {
        Some(Self {
            id: json["id"].parse_str()?,
            principal: json["principal"].parse_str()?,
            grant: json["grant"].parse_str()?,
            is_alone: json["alone"].is_true(),
            client: Profile::from_json(json),
        })
    }
}
