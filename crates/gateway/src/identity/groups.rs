//! What a token says of its user's groups, which may be less than all.

use custody_evidence::Json;

/// A user's groups. By default they are unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Groups {
    /// Those that the user is known to be in.
    pub listed: Vec<String>,
    /// Whether the user is known to be in no other.
    pub is_complete: bool,
}

impl Groups {
    /// Reads the claim `name`. Providers leave it out for a user without groups, so its absence
    /// means none, unless the token says that they are kept elsewhere.
    pub(super) fn read(claims: &Json, name: &str) -> Self {
        // Keycloak nests its roles, as in `realm_access.roles`.
        let claim = claims.get(name).or_else(|| claims.at(name.split('.')));
        let items = match claim {
            None => &[],
            Some(list @ Json::Array(_)) => list.items(),
            Some(single) => std::slice::from_ref(single),
        };
        let listed: Vec<_> = items.iter().filter_map(Json::as_str).map(str::to_owned).collect();
        // OpenID Connect Core, 5.6.2: a claim that is named here has to be fetched from elsewhere.
        let is_elsewhere = |name| claims["_claim_names"].get(name).is_some();
        // Entra marks too many groups under these names, whichever claim would have listed them.
        let has_overage = is_elsewhere("groups")
            || claims.get("hasgroups").is_some_and(|said| said.as_bool() != Some(false));
        let is_left_out =
            is_elsewhere(name) || (has_overage && (name == "groups" || listed.is_empty()));
        Self { is_complete: listed.len() == items.len() && !is_left_out, listed }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_that_a_token_leaves_out_or_garbles_are_unknown_and_not_empty() {
        for (name, claims, listed, is_complete) in [
            ("groups", r#"{"groups": ["a", "b"]}"#, "a b", true),
            ("groups", r#"{"groups": []}"#, "", true),
            ("groups", r#"{"hasgroups": false, "_claim_names": {"address": "src1"}}"#, "", true),
            ("groups", r#"{"_claim_names": {"groups": "src1"}}"#, "", false),
            ("groups", r#"{"_claim_names": {"groups": "src1"}, "groups": ["a"]}"#, "a", false),
            ("groups", r#"{"hasgroups": true}"#, "", false),
            ("groups", r#"{"hasgroups": "true"}"#, "", false),
            ("groups", r#"{"groups": ["a", {"name": "b"}]}"#, "a", false),
            ("groups", r#"{"groups": {"a": true}}"#, "", false),
            ("groups", r#"{"groups": null}"#, "", false),
            ("roles", r#"{"_claim_names": {"groups": "src1"}}"#, "", false),
            ("roles", r#"{"_claim_names": {"groups": "src1"}, "roles": ["a"]}"#, "a", true),
            ("realm.roles", r#"{"realm": {"roles": ["a"]}}"#, "a", true),
            ("https://a.example/roles", r#"{"https://a.example/roles": "a"}"#, "a", true),
        ] {
            let groups = Groups::read(&Json::parse(claims).unwrap(), name);
            assert_eq!(
                (&*groups.listed.join(" "), groups.is_complete),
                (listed, is_complete),
                "{claims}"
            );
        }
    }
}
