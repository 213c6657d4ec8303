//! Signs the grants in manifests, as the operator would.

use std::collections::BTreeMap;

use custody_api::contract::{Published, SigningInputs};
use custody_api::{AgentGrant, AgentGrantStatus};
use custody_cluster::GrantIndex;
use custody_evidence::grant::MAX_LINKS;
use custody_evidence::{Envelope, Time};
use kube::ResourceExt;

use crate::{Dev, DevError, error_in};

impl Dev {
    pub(crate) fn grant_index(
        &mut self,
        all: &[AgentGrant],
        published: Published,
    ) -> Result<GrantIndex, DevError> {
        let (mut grant_index, mut served) = (GrantIndex::default(), BTreeMap::new());
        grant_index.set_policy(published.clone());
        for grant in
            all.iter().filter(|grant| grant.policy() == (&published.namespace, &published.name))
        {
            let (signed, name) = (self.signed(grant, all, MAX_LINKS)?, grant.name_any());
            published.verify_grant(&signed).map_err(error_in(grant))?;
            let config = signed
                .needs_token()
                .then(|| self.state.write_client_config(&name, &published.name, &self.options.url));
            served.insert(name, config.transpose()?);
            grant_index.apply(signed);
        }
        self.grants = served;
        Ok(grant_index)
    }

    /// Returns `grant` with the status that the operator would give it. Its chain may have at most
    /// `links` grants.
    fn signed(
        &mut self,
        grant: &AgentGrant,
        all: &[AgentGrant],
        links: usize,
    ) -> Result<AgentGrant, DevError> {
        let mut grant = grant.clone();
        if grant.spec.envelope.is_some() {
            return Ok(grant);
        }
        // There are no ServiceAccounts here, so a token takes the place of one.
        grant.spec.service_account_ref = None;
        let parent = match &grant.spec.parent_ref {
            None => None,
            Some(parent) => {
                let found = all
                    .iter()
                    .find(|it| it.name_any() == parent.name && it.namespace() == grant.namespace());
                let problem =
                    "spec.parentRef: no manifest holds that grant, or the chain is too long";
                let found = found.filter(|_| links > 1).ok_or(problem).map_err(error_in(&grant))?;
                let parent = self.signed(found, all, links - 1)?;
                let envelope = parent.envelope().unwrap_or_default();
                Some(Envelope::parse(envelope).map_err(error_in(&parent))?)
            }
        };
        let token = grant.needs_token().then(|| self.state.token(&grant.name_any())).transpose()?;
        let terms = SigningInputs {
            key: &self.state.principal_key,
            start: self.started,
            now: Time::now(),
            token: token.map(|token| token.hash()),
            parent: parent.as_ref(),
        };
        let issued = grant.issue(terms).map_err(error_in(&grant))?;
        self.renew_at = self.renew_at.into_iter().chain(issued.renew_at).min();
        let envelope = Some(issued.envelope.to_json().to_compact());
        grant.status = Some(AgentGrantStatus { envelope, ..AgentGrantStatus::default() });
        Ok(grant)
    }
}
