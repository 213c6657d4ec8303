//! Tests of the operator and its charts, as a platform team uses them.

mod admission;
mod charts;
mod edits;
mod lifecycle;
mod local;
mod logs;
mod reconciling;

use std::process::Command;

use custody_e2e::cluster::Namespace;
use custody_e2e::{Run, repository, wait_until};
use serde_json::Value;

/// The manifest of one of our resources, with `spec` as YAML on one line.
pub fn resource(kind: &str, name: &str, spec: &str) -> String {
    format!(
        "apiVersion: custody.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n"
    )
}

/// The least that a policy must say.
pub const SMALL_POLICY: &str = "log: {ref: {name: main}}, cedar: {inline: ''}, upstreams: [{name: a, mcp: {url: 'http://shop:8080/mcp'}}]";

/// `helm` with the words of `line`, in the repository.
pub fn helm(line: &str) -> Command {
    let mut command = Command::new("helm");
    command.args(line.split_whitespace()).current_dir(repository(""));
    command
}

/// `helm` with the words of `line`, in the test's directory, where nothing of the repository is but
/// the package of `chart`. That is its last argument.
pub fn helm_with_package(namespace: &Namespace, chart: &str, line: &str) -> Command {
    helm(&format!("package charts/{chart} --destination")).arg(namespace.path("")).ok();
    let mut command = helm(&format!("{line} {chart}-{}.tgz", env!("CARGO_PKG_VERSION")));
    command.current_dir(namespace.path(""));
    command
}

/// Waits until an object has the condition `kind`, and returns its message.
#[track_caller]
fn wait_for_condition(namespace: &Namespace, object: &str, kind: &str) -> String {
    wait_until(&format!("{object} has {kind}"), || {
        let status = &namespace.get(object)["status"];
        let found = status["conditions"].as_array()?.iter().find(|it| it["type"] == kind)?;
        found["message"].as_str().map(str::to_owned)
    })
}

pub fn exists(namespace: &Namespace, object: &str) -> bool {
    !namespace.kubectl(&format!("get {object} --ignore-not-found -o name")).ok().is_empty()
}

/// Waits until the value at `pointer` in an object passes `test`.
#[track_caller]
fn wait_for_field(
    namespace: &Namespace,
    object: &str,
    pointer: &str,
    test: impl Fn(&Value) -> bool,
) {
    wait_until(&format!("{pointer} of {object} is as expected"), || {
        test(namespace.get(object).pointer(pointer).unwrap_or(&Value::Null)).then_some(())
    });
}
