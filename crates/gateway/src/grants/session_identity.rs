//! Derives a caller's party: the identity under which it gets a session at an upstream. A party
//! stays the same when its grant is renewed.

use custody_evidence::grant::{Grant, Link};
use custody_evidence::{Digest, Json, object};
use custody_protocol::upstream::Party;

use super::caller::Proof;
use super::{Caller, Identity, VerifiedGrant};

/// What a grant contributes to its callers' parties, hashed once.
#[derive(Debug)]
pub struct Parties {
    /// The party of whoever holds the grant's token.
    of_token: Party,
    /// The principal and the agent, to which a caller with a name of its own is added.
    role: Digest,
}

impl Parties {
    pub fn of(grant: &Grant) -> Self {
        let (links, claims) = (grant.links(), grant.claims());
        let principal =
            object! {"name": &claims.principal, "signer": grant.principal_key()}.digest();
        // An agent may give its sub-agent any name, so the name counts only below that agent's key.
        let delegator = |link: &Link| {
            let key = link.claims.agent_key.map(|key| key.id());
            object! {"agent": &link.claims.agent, "key": key}
        };
        let delegators = Json::from_iter(links[..links.len() - 1].iter().map(delegator));
        let role =
            object! {"principal": principal, "via": delegators, "agent": &claims.agent}.digest();
        // Two AgentGrants may name one principal and agent, even from different namespaces.
        let id = object! {"role": role, "resource": claims.resource.as_ref()}.digest();
        let first = &links[0].claims;
        let first = object! {"principal": principal, "agent": &first.agent, "resource": first.resource.as_ref()};
        Self { of_token: Party { principal, grant: first.digest(), ..Party::new(id) }, role }
    }
}

impl Caller {
    /// Whom this caller acts as under `held`.
    pub(crate) fn party(&self, grant: &VerifiedGrant) -> Party {
        let Parties { of_token, role } = grant.parties;
        let id = match &self.proof {
            Proof::Token | Proof::Local => of_token.id,
            Proof::Jwt(Identity::User { name, .. }, _) => Digest::of(format!("{role} user {name}")),
            Proof::Jwt(Identity::ServiceAccount { namespace, name }, _) => {
                Digest::of(format!("{role} account {namespace}/{name}"))
            }
        };
        Party { id, ..of_token }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::time::Duration;

    use custody_evidence::grant::Claims;
    use custody_evidence::{PrivateKey, Secret, Time};

    use super::*;

    fn claims(principal: &str, agent: &str) -> Claims {
        let until = Time::from_millis(0).plus(Duration::from_secs(60));
        Claims::new(principal, agent, vec!["t".into()], Time::from_millis(0), until)
    }

    fn party(claims: &Claims, signer: &PrivateKey, root: &PrivateKey, proof: Proof) -> Party {
        let grant = Grant::verify(&claims.sign(signer).unwrap(), &[root.public()]).unwrap();
        Caller { proof, grants: Vec::new(), secrets: Default::default() }
            .party(&VerifiedGrant::new(grant))
    }

    fn user(name: &str, token: &str) -> Proof {
        let user = Identity::User { name: name.into(), groups: Default::default() };
        Proof::Jwt(user, Secret::new(token))
    }

    #[test]
    fn a_party_outlasts_a_grant_and_a_token() {
        let (key, old) = (PrivateKey::generate(), claims("ada", "a"));
        let new = Claims { expires_at: old.expires_at.plus(Duration::from_secs(1)), ..old.clone() };
        let of = |claims, proof| party(claims, &key, &key, proof);
        assert_eq!(of(&old, Proof::Token), of(&new, Proof::Token));
        assert_eq!(of(&old, user("u", "1")), of(&new, user("u", "2")));
    }

    #[test]
    fn each_principal_agent_user_resource_and_sub_agent_is_a_party_of_its_own() {
        let [key, other_key, delegator] = [(); 3].map(|()| PrivateKey::generate());
        let of = |claims: &Claims, proof| party(claims, &key, &key, proof);
        let base = claims("ada", "a");
        let parent = Claims { agent_key: Some(delegator.public()), ..claims("ada", "b") };
        let namesake = Claims { parent: Some(parent.sign(&key).unwrap()), ..base.clone() };
        let namesake = party(&namesake, &delegator, &key, Proof::Token);
        let parties = [
            of(&base, Proof::Token),
            of(&parent, Proof::Token),
            of(&claims("bob", "a"), Proof::Token),
            of(&base, user("u", "")),
            of(&base, user("v", "")),
            of(&Claims { resource: Some("shop/a".into()), ..base.clone() }, Proof::Token),
            of(&Claims { resource: Some("team/a".into()), ..base.clone() }, Proof::Token),
            party(&base, &other_key, &other_key, Proof::Token),
            namesake,
        ];
        let ids: HashSet<_> = parties.iter().map(|party| party.id).collect();
        assert_eq!(ids.len(), parties.len());
        assert_eq!(namesake.grant, parties[1].grant, "a sub-agent draws on its parent's share");
    }
}
