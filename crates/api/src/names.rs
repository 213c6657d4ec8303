//! Every name, label, port and path that more than one program must agree on.

use custody_evidence::Digest;

use crate::KeyRole;

/// The API group.
pub const GROUP: &str = "custody.dev";
/// The operator's name, as field manager and in [`label::MANAGED_BY`].
pub const OPERATOR: &str = "custody-operator";

/// The ServiceAccount whose token is accepted by a gateway's read API. Each namespace with a policy
/// has one. It has no permissions itself, and RBAC decides who may request its token.
pub const READER: &str = "custody-reader";

/// Labels on the objects that the operator makes.
pub mod label {
    /// Always [`super::OPERATOR`].
    pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
    /// Always `custody`.
    pub const NAME: &str = "app.kubernetes.io/name";
    /// The name of the resource that the object serves.
    pub const INSTANCE: &str = "app.kubernetes.io/instance";
    /// One of [`super::component`].
    pub const COMPONENT: &str = "app.kubernetes.io/component";
    /// The kind of the resource that the object serves.
    pub const KIND: &str = "custody.dev/kind";
    /// That resource's namespace, if the object is in another namespace.
    pub const NAMESPACE: &str = "custody.dev/namespace";
    /// The Deployment or StatefulSet that a pod belongs to.
    pub const WORKLOAD: &str = "custody.dev/workload";
    /// Identifies the current token of an AgentGrant whose token has been replaced. It is a label
    /// because somebody who may only revoke can write the status.
    pub const TOKEN: &str = "custody.dev/token";

    /// The value of [`TOKEN`] for the token with `hash`.
    pub fn token(hash: &custody_evidence::Digest) -> String {
        hash.to_string()[..32].to_owned()
    }
}

/// Values of [`label::COMPONENT`]. Those of pods also name the container.
pub mod component {
    /// A policy's gateway.
    pub const GATEWAY: &str = "gateway";
    /// A `container` upstream.
    pub const UPSTREAM: &str = "upstream";
    /// A log's server.
    pub const LOG: &str = "log";
    /// A log's signer.
    pub const SIGNER: &str = "signer";
    /// A log's portal.
    pub const PORTAL: &str = "portal";
    /// A witness.
    pub const WITNESS: &str = "witness";
    /// A Secret with a private key.
    pub const KEY: &str = "key";
    /// A grant's Secret.
    pub const GRANT: &str = "grant";
    /// The record of a revocation.
    pub const TOMBSTONE: &str = "tombstone";
    /// The record of when grants began.
    pub const LEDGER: &str = "ledger";
}

/// Annotations that users put on resources.
pub mod annotation {
    /// Says that the data has been moved to `postgres` or `volume`, so that the backend may change.
    pub const MIGRATED_TO: &str = "custody.dev/migrated-to";

    /// On a gateway's pods, the version of the store that they need. The operator sets it for its
    /// own image, and a user may set it in `pod.annotations` for another.
    pub const STORE_VERSION: &str = "custody.dev/store-version";

    /// Giving this annotation a new value, whatever it is, rotates the key of `role`.
    pub fn rotate(role: crate::KeyRole) -> String {
        format!("custody.dev/rotate-{}-key", role.as_str())
    }
}

/// The ports of pods and of their Services.
pub mod port {
    /// Where agents call a gateway.
    pub const GATEWAY: u16 = 8790;
    /// The log's API.
    pub const LOG: u16 = 8787;
    /// The signer's API.
    pub const SIGNER: u16 = 8788;
    /// A witness's API.
    pub const WITNESS: u16 = 8789;
    /// A log's portal.
    pub const PORTAL: u16 = 8792;
    /// The bridge in front of a `container` upstream.
    pub const BRIDGE: u16 = 8793;
    /// `/healthz`, `/readyz` and `/metrics` of a gateway and of the operator.
    pub const ADMIN: u16 = 9090;
}

/// Paths inside pods.
pub mod path {
    /// The volume of a gateway, log or witness.
    pub const DATA: &str = "/var/lib/custody";
    /// `tls.crt` and `tls.key`.
    pub const TLS: &str = "/etc/custody/tls";
    /// The key of a signer or witness.
    pub const KEYS: &str = "/etc/custody/keys";
}

/// The keys of a grant's Secret.
pub mod grant_key {
    /// The gateway's MCP address.
    pub const URL: &str = "url";
    /// The bearer token.
    pub const TOKEN: &str = "token";
    /// The address and the token in the format that MCP clients read.
    pub const MCP_JSON: &str = "mcp.json";
    /// The CA of the gateway's certificate, if its TLS Secret has one.
    pub const CA: &str = "ca.crt";
}

/// Selects the objects of one `component` that serve the resource `name`.
pub fn selector(component: &str, name: &str) -> String {
    let (by, part, instance) = (label::MANAGED_BY, label::COMPONENT, label::INSTANCE);
    format!("{by}={OPERATOR},{part}={component},{instance}={name}")
}

/// The field selector for the AgentGrants that name a policy called `policy`.
pub fn grants_of(policy: &str) -> String {
    format!("spec.policyRef.name={policy}")
}

/// A policy's workload, Service and ServiceAccount.
pub fn gateway(policy: &str) -> String {
    format!("{policy}-gateway")
}

/// The Secret with a [`crate::contract::Publication`].
pub fn published(policy: &str) -> String {
    format!("{policy}-published")
}

/// The ConfigMap with each replica's [`crate::contract::Report`].
pub fn reports(policy: &str) -> String {
    format!("{policy}-reports")
}

/// The ConfigMap with the [`crate::contract::Tombstone`] of the grant `namespace/name`.
pub fn tombstone(policy: &str, grant: &str) -> String {
    format!("{policy}-revoked-{}", &Digest::of(grant).to_string()[..24])
}

/// The Deployment and Service of a `container` upstream.
pub fn upstream(policy: &str, upstream: &str) -> String {
    // The hash keeps the name short, and distinguishes `a-b` and `c` from `a` and `b-c`.
    let hash = Digest::of(format!("{policy}/{upstream}")).short();
    let readable: String = format!("{policy}-{upstream}")
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' })
        .take(50)
        .collect();
    format!("{readable}-{}", &hash[..6])
}

/// The Secret with the key of `role` of the resource `name`.
pub fn key(name: &str, role: KeyRole) -> String {
    format!("{name}-{}-key", role.as_str())
}

/// The claim that holds the data of `workload`.
pub fn volume(workload: &str) -> String {
    format!("{workload}-data")
}

/// A token grant's Secret.
pub fn grant_secret(grant: &str) -> String {
    format!("{grant}-grant")
}

/// A log's workload and Service.
pub fn log(log: &str) -> String {
    format!("{log}-log")
}

/// The Deployment and Service of a log's signer.
pub fn signer(log: &str) -> String {
    format!("{log}-signer")
}

/// The Deployment and Service of a log's portal.
pub fn portal(log: &str) -> String {
    format!("{log}-portal")
}

/// A witness's StatefulSet and Service.
pub fn witness(witness: &str) -> String {
    format!("{witness}-witness")
}

/// A policy's tenant on a CustodyLog.
pub fn tenant(namespace: &str, policy: &str) -> String {
    format!("{namespace}.{policy}")
}

/// The audience that a ServiceAccount's token must have to call a policy's gateway.
pub fn audience(namespace: &str, policy: &str) -> String {
    format!("custody.dev/{namespace}/{policy}")
}

/// The audience that a token of [`READER`] must have to read a policy's evidence.
pub fn reader_audience(namespace: &str, policy: &str) -> String {
    format!("{}/evidence", audience(namespace, policy))
}

/// The address of a Service, with no slash at its end.
pub fn service_url(tls: bool, service: &str, namespace: &str, port: u16) -> String {
    let scheme = if tls { "https" } else { "http" };
    format!("{scheme}://{service}.{namespace}.svc:{port}")
}
