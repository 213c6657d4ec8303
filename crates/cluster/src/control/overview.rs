//! Summarizes all of Custody's resources for `custody status`, with a remedy for each problem.

use std::collections::BTreeMap;

use custody_api::conditions::{self, reason};
use custody_api::{AgentGrant, CustodyLog, CustodyPolicy, Witness, names};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};

use super::{Cluster, Result, resource};

/// The state of a resource whose current generation the operator has not reconciled.
const UNSEEN: &str = "Unseen";

/// Custody's resources in one namespace, or in all.
#[derive(Debug, Default, Serialize)]
pub struct Overview {
    /// The logs, witnesses and policies.
    pub resources: Vec<Row>,
    /// How many grants are in each state.
    pub grants: BTreeMap<String, usize>,
    /// What is wrong.
    pub findings: Vec<Finding>,
}

/// One resource.
#[derive(Debug, Serialize)]
pub struct Row {
    /// The resource's kind.
    pub kind: String,
    /// Its `namespace/name`.
    pub id: String,
    /// The reason of its `Ready` condition.
    pub state: String,
    /// The message of that condition.
    pub message: String,
}

/// A problem with a resource.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// The kind and the `namespace/name` of the resource.
    pub resource: String,
    /// What is wrong.
    pub problem: String,
    /// How to correct it.
    pub remedy: String,
}

impl Cluster {
    /// Summarizes the namespace, or all namespaces.
    pub async fn overview(&self, everywhere: bool) -> Result<Overview> {
        let mut overview = Overview::default();
        let kinds = [
            resource::<CustodyLog>(),
            resource::<Witness>(),
            resource::<CustodyPolicy>(),
            resource::<AgentGrant>(),
        ];
        for kind in kinds {
            for object in self.list(&kind, everywhere).await? {
                overview.add(&kind.kind, &object);
            }
        }
        Ok(overview)
    }
}

impl Overview {
    fn add(&mut self, kind: &str, object: &DynamicObject) {
        let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
        let all =
            Vec::<Condition>::deserialize(&object.data["status"]["conditions"]).unwrap_or_default();
        let ready = conditions::find(&all, conditions::READY)
            .filter(|ready| ready.observed_generation == object.metadata.generation);
        let (state, message) = match ready {
            Some(ready) => (&*ready.reason, &*ready.message),
            None => (UNSEEN, "the operator has not looked at this version of it"),
        };
        let id = super::id(object);
        let mut find = |what: &str, problem: &str| {
            let (resource, problem) = (format!("{kind} {id}"), problem.to_owned());
            self.findings.push(Finding {
                resource,
                problem,
                remedy: remedy(kind, &namespace, &name, what),
            });
        };
        // A revoked or expired grant is not a problem.
        if ready.is_none_or(|it| it.status != "True")
            && ![reason::REVOKED, reason::EXPIRED].contains(&state)
        {
            find(state, message);
        }
        let problems = all.iter().filter(|it| it.type_ != conditions::READY && it.status == "True");
        problems
            .filter(|it| it.type_ != state)
            .for_each(|problem| find(&problem.type_, &problem.message));

        if kind == "AgentGrant" {
            *self.grants.entry(state.to_owned()).or_default() += 1;
        } else {
            self.resources.push(Row {
                kind: kind.to_owned(),
                id,
                state: state.to_owned(),
                message: message.to_owned(),
            });
        }
    }
}

/// `what` is the reason of `Ready`, or the type of another condition.
fn remedy(kind: &str, namespace: &str, name: &str, what: &str) -> String {
    let resource = format!("-n {namespace} {} {name}", kind.to_lowercase());
    let pods = format!("-n {namespace} -l {}={name}", names::label::INSTANCE);
    match what {
        UNSEEN => "check that the operator runs, and that it is not confined to other namespaces: kubectl get deployments -A -l app.kubernetes.io/name=custody-operator".into(),
        reason::PROGRESSING | conditions::ROTATING => format!("wait; if it lasts, see kubectl describe pods {pods}"),
        reason::POD_FAILING => format!("see kubectl describe pods {pods}, and kubectl logs {pods}"),
        reason::MISSING_REFERENCE => format!("create what is missing, or correct the name: kubectl edit {resource}"),
        reason::INVALID_SPEC | conditions::TOOL_CONFLICT => format!("correct the spec: kubectl edit {resource}"),
        reason::POLICY_REJECTED => "mend the rules, and try them with custody policy test; until then the last good ones stay in force".into(),
        reason::NOT_ALLOWED => "ask the owner of the resource that it refers to to allow this".into(),
        reason::NAME_TAKEN => "delete or rename the object that is in the way, or give this resource another name".into(),
        reason::MIGRATION_NEEDED => "move the data first, or put the old backend back in the spec".into(),
        reason::DATA_MISSING => "restore the key or the volume from a backup; nothing new is begun in its place".into(),
        reason::API_ERROR => "check the operator's rights and its log".into(),
        reason::SUSPENDED if kind == "AgentGrant" => format!("when it may go on: kubectl custody resume -n {namespace} {name}"),
        reason::SUSPENDED => format!("when it may go on: kubectl custody resume -n {namespace} --policy {name}"),
        conditions::UPSTREAM_WARNING => "mend the document or the upstream as the message says, or choose other operations".into(),
        conditions::UPSTREAM_DOWN => "check the upstream's address, credential and pods; the other upstreams keep serving".into(),
        conditions::TOOL_CHANGED => format!("review the change in kubectl get {resource} -o yaml, then pin the new digest"),
        conditions::RULE_WARNING => "correct the rule or the scope; as it stands it has no effect".into(),
        conditions::OPERATIONS_STUCK => "ask the provider what became of them; their budget stays reserved until they are reconciled".into(),
        conditions::ALARM => "treat it as an incident: keep the volumes of the log and the witness as they are, and follow the runbook of CustodyWitnessAlarm".into(),
        conditions::LAGGING => format!("check that the witness can reach the log: kubectl logs {pods}"),
        _ => format!("see kubectl describe {resource}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn overview(kind: &str, observed: i64, conditions: &[(&str, &str, &str)]) -> Overview {
        let condition = |(kind, status, reason): &(&str, &str, &str)| {
            json!({"type": kind, "status": status, "reason": reason, "message": "so",
                "observedGeneration": observed, "lastTransitionTime": "2026-10-14T17:18:42Z"})
        };
        let object = json!({
            "metadata": {"namespace": "shop", "name": "x", "generation": 2},
            "status": {"conditions": conditions.iter().map(condition).collect::<Vec<_>>()},
        });
        let mut overview = Overview::default();
        overview.add(kind, &serde_json::from_value(object).unwrap());
        overview
    }

    #[test]
    fn a_fault_beside_ready_is_found() {
        let conditions = [("Ready", "True", "Enforced"), ("UpstreamDown", "True", "Down")];
        let findings = overview("CustodyPolicy", 2, &conditions).findings;
        assert!(matches!(&findings[..], [only] if only.remedy.contains("upstream")));
    }

    #[test]
    fn a_status_of_an_earlier_generation_points_to_the_operator() {
        let overview = overview("CustodyLog", 1, &[("Ready", "True", "Serving")]);
        assert_eq!(overview.resources[0].state, UNSEEN);
        assert!(overview.findings[0].remedy.contains("operator"));
    }

    #[test]
    fn a_revoked_grant_is_counted_and_is_no_fault() {
        let overview = overview("AgentGrant", 2, &[("Ready", "False", "Revoked")]);
        assert_eq!((overview.grants["Revoked"], overview.findings.len()), (1, 0));
    }
}
