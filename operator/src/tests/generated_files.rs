//! Generates the CRDs and the resource reference from the Rust types, and fails if a committed file
//! is stale. `UPDATE=1 cargo test -p custody-operator generated` writes them anew.

use std::fs;
use std::path::Path;

use custody_api::{AgentGrant, CustodyLog, CustodyPolicy, Witness};
use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::resource_reference as reference;

/// What client-side apply can keep in an annotation.
const ANNOTATION_LIMIT: usize = 256 << 10;

fn definitions() -> [Value; 4] {
    [CustodyPolicy::crd(), AgentGrant::crd(), CustodyLog::crd(), Witness::crd()].map(|definition| {
        let mut definition = json!(definition);
        normalize(&mut definition);
        // Helm must leave them at an uninstall, and Argo CD at a prune: the resources would go too.
        definition["metadata"]["annotations"] =
            json!({"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Prune=false,Delete=false"});
        definition
    })
}

/// Drops what the API server drops, which a GitOps tool would show as drift for ever, and joins the
/// lines of comments.
fn normalize(value: &mut Value) {
    if let Some(items) = value.as_array_mut() {
        items.iter_mut().for_each(normalize);
    }
    let Some(members) = value.as_object_mut() else { return };
    members.retain(|key, member| !member.is_null() && (*member != json!([]) || key == "default"));
    // Rust's number types mean nothing to the API server, which warns of each.
    if members
        .get("format")
        .and_then(Value::as_str)
        .is_some_and(|format| format.starts_with("uint"))
    {
        members.insert("format".into(), "int64".into());
        members.entry("maximum").or_insert(u32::MAX.into());
    }
    for (key, member) in members {
        match (key.as_str(), &*member) {
            ("description", Value::String(text)) => {
                *member = text.split_whitespace().collect::<Vec<_>>().join(" ").into()
            }
            ("minimum" | "maximum", Value::Number(bound)) => {
                *member = json!(bound.as_f64().map(|bound| bound as i64))
            }
            _ => normalize(member),
        }
    }
}

fn assert_current(path: &str, expected: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    if std::env::var_os("UPDATE").is_some() {
        fs::write(&file, expected).unwrap();
    }
    let found = fs::read_to_string(&file).unwrap_or_default().replace("\r\n", "\n");
    assert!(
        found == expected,
        "{path} is stale; run: UPDATE=1 cargo test -p custody-operator generated"
    );
}

#[test]
fn the_crds_are_current() {
    for definition in definitions() {
        let name = definition["metadata"]["name"].as_str().unwrap();
        let text = format!(
            "# Generated from crates/api.\n{}",
            serde_saphyr::to_string(&definition).unwrap()
        );
        assert_eq!(serde_saphyr::from_str::<Value>(&text).unwrap(), definition);
        assert_current(&format!("crds/{name}.yaml"), &text);
        // A chart cannot read files outside its directory.
        assert_current(&format!("charts/custody-operator/files/crds/{name}.yaml"), &text);
    }
}

#[test]
fn the_reference_is_current() {
    assert_current("docs/reference/resources.md", &reference::page(&definitions()));
}

#[test]
fn a_crd_fits_client_side_apply_and_has_no_empty_list() {
    for text in definitions().map(|definition| definition.to_string()) {
        assert!(text.len() < ANNOTATION_LIMIT / 2, "{} bytes", text.len());
        assert!(!text.contains(":[]"));
    }
}

#[test]
fn kubectl_explain_has_a_text_for_every_field() {
    for definition in definitions() {
        let fields = reference::fields(reference::schema(&definition), "");
        let undocumented: Vec<_> = fields
            .iter()
            .filter(|field| field.description.is_empty())
            .map(|field| &field.path)
            .collect();
        assert!(fields.len() > 20 && undocumented.is_empty(), "{undocumented:?}");
    }
}
