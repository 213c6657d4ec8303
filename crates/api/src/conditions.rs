//! The types and reasons of conditions.
//!
//! Every resource has [`READY`]. The other types report a problem, and appear only while it lasts.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

/// This generation of the resource is in effect.
pub const READY: &str = "Ready";
/// An upstream does not answer. The others keep serving.
pub const UPSTREAM_DOWN: &str = "UpstreamDown";
/// An upstream is serving, but some of the operations that were chosen from it do not work.
pub const UPSTREAM_WARNING: &str = "UpstreamWarning";
/// Two upstreams offer tools with the same name.
pub const TOOL_CONFLICT: &str = "ToolConflict";
/// A pinned tool is withheld, because its definition changed.
pub const TOOL_CHANGED: &str = "ToolChanged";
/// A guard names a tool that no upstream offers, so the spec is not in force.
pub const UNKNOWN_TOOL: &str = "UnknownTool";
/// A rule or a scope can never match.
pub const RULE_WARNING: &str = "RuleWarning";
/// Financial operations have stayed open for too long.
pub const OPERATIONS_STUCK: &str = "OperationsStuck";
/// The gateway could not be given permission to read another namespace's grants.
pub const NAMESPACE_UNSERVED: &str = "NamespaceUnserved";
/// A new key is being distributed to verifiers, and signs nothing yet.
pub const ROTATING: &str = "Rotating";
/// A log showed a witness two histories.
pub const ALARM: &str = "Alarm";
/// A witness has not countersigned a log's latest checkpoints.
pub const LAGGING: &str = "Lagging";

/// The reasons of [`READY`]. Events use them too.
pub mod reason {
    /// A policy's gateways all enforce it.
    pub const ENFORCED: &str = "Enforced";
    /// A grant is signed and in force.
    pub const ACTIVE: &str = "Active";
    /// A log or witness is up.
    pub const SERVING: &str = "Serving";
    /// Pods are starting, or have yet to confirm.
    pub const PROGRESSING: &str = "Progressing";
    /// Something that the spec names does not exist yet.
    pub const MISSING_REFERENCE: &str = "MissingReference";
    /// A field's value cannot be used.
    pub const INVALID_SPEC: &str = "InvalidSpec";
    /// The Cedar text is wrong or fails its tests. The last good one stays in force.
    pub const POLICY_REJECTED: &str = "PolicyRejected";
    /// The resource that the spec names does not accept this one.
    pub const NOT_ALLOWED: &str = "NotAllowed";
    /// An object that the operator needs to create already exists, and has another owner.
    pub const NAME_TAKEN: &str = "NameTaken";
    /// The backend was changed, but the data has not been moved.
    pub const MIGRATION_NEEDED: &str = "MigrationNeeded";
    /// A key or a volume that once existed is gone.
    pub const DATA_MISSING: &str = "DataMissing";
    /// A pod cannot start or keeps crashing.
    pub const POD_FAILING: &str = "PodFailing";
    /// The API server refused a request of the operator, or did not answer.
    pub const API_ERROR: &str = "ApiError";
    /// The operator has a bug.
    pub const INTERNAL_ERROR: &str = "InternalError";
    /// A grant has been stopped permanently.
    pub const REVOKED: &str = "Revoked";
    /// A grant or policy has been stopped until it is resumed.
    pub const SUSPENDED: &str = "Suspended";
    /// A grant has expired.
    pub const EXPIRED: &str = "Expired";
    /// A witness has raised its alarm.
    pub const ALARM: &str = "Alarm";
}

/// The condition of type `kind`.
pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == kind)
}

/// Whether `conditions` say that `generation` is ready.
pub fn is_ready(conditions: &[Condition], generation: Option<i64>) -> bool {
    find(conditions, READY)
        .is_some_and(|ready| ready.status == "True" && ready.observed_generation == generation)
}
