//! Keeps gateways that need different versions of a store's tables from running at the same time.
//!
//! A gateway migrates its store when it starts, and an earlier one cannot use the result. So when
//! the version changes, the Deployment gets the strategy `Recreate`, in the same write as its new
//! template. Kubernetes then lets every old pod end before it starts a new one, and the number of
//! replicas stays with whoever sets it. The choice depends only on the Deployment as it is, so an
//! operator that restarts midway makes the same choice again.

use custody_api::PodOverrides;
use custody_api::names::annotation;
use k8s_openapi::api::apps::v1::Deployment;
use serde_json::{Value, json};

use crate::Options;
use crate::render::Manifest;

/// The version of the store that this release's gateways need.
pub const STORE_VERSION: usize = 5;

const RECREATE: &str = "Recreate";

/// The version that a gateway's pods need, unless they run an image that the user has chosen.
pub fn known_version(options: &Options, pod: Option<&PodOverrides>) -> Option<usize> {
    let image = pod.and_then(|pod| pod.image.as_ref());
    image.is_none_or(|image| *image == options.image).then_some(STORE_VERSION)
}

/// Changes the strategy of `wanted` if its pods must not run beside those of `current`.
pub fn prevent_overlap(wanted: &mut Manifest, current: &Deployment) {
    let (spec, current) = (&mut wanted.body["spec"], json!(current));
    if version(spec) != version(&current["spec"]) || is_awaiting_old_pods(&current) {
        // The API server refuses `rollingUpdate` beside this type. The operator owns all of that
        // member, so leaving it out of a server-side apply removes it.
        spec["strategy"] = json!({"type": RECREATE});
    }
}

/// The version that a Deployment's pods are annotated with. Without one, any other image may need
/// another version, so the image's name stands for it.
fn version(spec: &Value) -> &Value {
    let template = &spec["template"];
    let annotated = template["metadata"]["annotations"].get(annotation::STORE_VERSION);
    annotated.unwrap_or(&template["spec"]["containers"][0]["image"])
}

/// Under `Recreate`, the first pod of the latest template shows that all earlier ones have ended.
fn is_awaiting_old_pods(deployment: &Value) -> bool {
    let status = &deployment["status"];
    let has_new_pod = status["observedGeneration"] == deployment["metadata"]["generation"]
        && status["updatedReplicas"].as_u64().is_some_and(|count| count > 0);
    deployment["spec"]["strategy"]["type"] == RECREATE && !has_new_pod
}
