//! The faults that are injected into a cluster, and how each is repaired.

use anyhow::Result;
use custody_api::names::component;
use custody_e2e::Run;
use custody_e2e::cluster::scale_operator;
use rand::RngExt;
use rand::rngs::StdRng;

use super::Cluster;
use super::pods::{COMPONENTS, OPERATOR};
use crate::environment::InjectableFault;
use crate::traffic::Traffic;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// SIGKILL for one of [`COMPONENTS`].
    Kill(&'static str),
    /// A resource is deleted, and then applied again: at once, or only when its pods are gone.
    Delete { resource: Resource, at_once: bool },
    /// A grant is deleted and applied again, which must end its first token.
    DeleteGrant,
    /// A grant is revoked, deleted and applied again.
    Revoke,
    /// The same, while neither the operator nor a gateway is there to see it.
    RevokeUnseen,
}

#[derive(Clone, Copy, Debug)]
pub enum Resource {
    Policy,
    Log,
    Witness,
}

impl Resource {
    pub const ALL: [Self; 3] = [Self::Policy, Self::Log, Self::Witness];

    pub fn manifest(self) -> &'static str {
        match self {
            Self::Policy => include_str!("manifests/policy.yaml"),
            Self::Log => include_str!("manifests/log.yaml"),
            Self::Witness => include_str!("manifests/witness.yaml"),
        }
    }

    fn containers(self) -> &'static [&'static str] {
        match self {
            Self::Policy => &[component::GATEWAY],
            Self::Log => &[component::LOG, component::SIGNER],
            Self::Witness => &[component::WITNESS],
        }
    }
}

impl InjectableFault<Cluster> for Fault {
    fn all(_: &Cluster, random: &mut StdRng) -> Vec<Self> {
        let mut all = vec![Self::DeleteGrant, Self::Revoke, Self::RevokeUnseen];
        all.extend(COMPONENTS.map(Self::Kill));
        all.extend(
            Resource::ALL.map(|resource| Self::Delete { resource, at_once: random.random() }),
        );
        all
    }

    fn kind(self) -> &'static str {
        match self {
            Self::Kill(OPERATOR) => "kills of the operator",
            Self::Kill(_) => "kills of other pods",
            Self::Delete { .. } => "deleted policies, logs and witnesses",
            Self::DeleteGrant => "deleted grants",
            Self::Revoke => "revocations",
            Self::RevokeUnseen => "revocations with no operator or gateway",
        }
    }

    fn inject(self, cluster: &mut Cluster, traffic: &Traffic) -> Result<()> {
        let Cluster { namespace, pods, grants, .. } = cluster;
        match self {
            Self::Kill(container) => pods.kill(container),
            Self::Delete { resource, .. } => {
                namespace.kubectl("delete --ignore-not-found -f -").input(resource.manifest()).ok();
            }
            Self::DeleteGrant => grants.replace(namespace)?,
            Self::Revoke => grants.revoke(namespace, traffic)?,
            Self::RevokeUnseen => {
                scale_operator(0);
                // It is not there if its policy has just been deleted.
                namespace.kubectl("scale statefulset/refunds-gateway --replicas=0").finish();
                pods.remove(component::GATEWAY);
                grants.revoke(namespace, traffic)?;
            }
        }
        Ok(())
    }

    /// Kubernetes and the operator repair everything else.
    fn repair(self, cluster: &Cluster) {
        match self {
            Self::Delete { resource, at_once } => {
                if !at_once {
                    cluster.pods.wait_until_gone(resource.containers());
                }
                cluster.namespace.apply(resource.manifest());
            }
            Self::RevokeUnseen => scale_operator(1),
            Self::Kill(_) | Self::DeleteGrant | Self::Revoke => {}
        }
    }
}
