//! The names under which agents see an upstream's tools.

use crate::Upstream;

impl Upstream {
    /// The name under which agents see the tool that the upstream calls `own_name`.
    pub fn exposed_name(&self, own_name: &str) -> String {
        match self.aliases.get(own_name) {
            Some(alias) => alias.clone(),
            None => format!("{}{own_name}", self.prefix.as_deref().unwrap_or_default()),
        }
    }

    /// Whether `upstreams` have this one, with the same names for its tools.
    pub fn is_named_as_in(&self, upstreams: &[Self]) -> bool {
        upstreams.iter().any(|other| {
            (&other.name, &other.prefix, &other.aliases)
                == (&self.name, &self.prefix, &self.aliases)
        })
    }
}
