//! Between A2A 1.0 and 0.3, for a client and an agent that share no version.
//!
//! Each function rewrites a value into the version `to`, and leaves members that it does not know.

use std::mem;

use custody_evidence::{Json, Object, object};

use super::{Kind, Version, payload};

/// The methods that both versions have in one shape, as 1.0 and 0.3 name them.
const METHODS: [(&str, &str); 5] = [
    ("SendMessage", "message/send"),
    ("SendStreamingMessage", "message/stream"),
    ("GetTask", "tasks/get"),
    ("CancelTask", "tasks/cancel"),
    ("SubscribeToTask", "tasks/resubscribe"),
];
/// The members of a file part in 1.0, and of its `file` in 0.3.
const FILE: [(&str, &str); 4] =
    [("url", "uri"), ("raw", "bytes"), ("mediaType", "mimeType"), ("filename", "name")];
const STATE: &str = "TASK_STATE_";
const ROLE: &str = "ROLE_";

/// The method's name in the other version, with its params rewritten. `None` if it has no
/// counterpart: the two versions set up push notifications in different ways.
pub fn request(method: &str, params: &mut Object, to: Version) -> Option<&'static str> {
    let (v1, v03) = METHODS.into_iter().find(|(v1, v03)| method == *v1 || method == *v03)?;
    each(params, "message", |found| message(found, to));
    if let Some(Json::Object(configuration)) = params.get_mut("configuration") {
        if configuration.keys().any(|key| key.ends_with("ushNotificationConfig")) {
            return None;
        }
        let (old, new) =
            to.choose(("blocking", "returnImmediately"), ("returnImmediately", "blocking"));
        let flag = configuration.remove(old).and_then(|flag| flag.as_bool());
        *configuration = mem::take(configuration).with_some(new, flag.map(|flag| !flag));
    }
    Some(to.choose(v1, v03))
}

/// A result or an event. `wrapped` is false for the methods that answer with a task and nothing else.
pub fn result(mut result: Json, wrapped: bool, to: Version) -> Json {
    let found = match wrapped {
        true => payload(&mut result),
        false => result.as_object_mut().map(|task| (Kind::Task, task)),
    };
    let Some((kind, found)) = found else { return result };
    let mut found = mem::take(found);
    each(&mut found, "status", |found| status(found, to));
    each(&mut found, "history", |found| message(found, to));
    for key in ["artifact", "artifacts"] {
        each(&mut found, key, |artifact| each(artifact, "parts", |found| part(found, to)));
    }
    found.remove("final");
    match kind {
        Kind::Message => message(&mut found, to),
        Kind::Status if to == Version::V03 => {
            let goes_on =
                matches!(found["status"]["state"].as_str(), Some("submitted" | "working"));
            found.insert("final", !goes_on);
        }
        _ => {}
    }
    let (member, name) = kind.names();
    mark(&mut found, name, to);
    if wrapped && to == Version::V1 {
        Object::new().with(member, found).into()
    } else {
        found.into()
    }
}

/// Changes the object at `key`, or each object in the array there.
fn each(parent: &mut Object, key: &str, change: impl FnMut(&mut Object)) {
    let values = match parent.get_mut(key) {
        Some(Json::Array(items)) => items.as_mut_slice(),
        Some(value) => std::slice::from_mut(value),
        None => return,
    };
    values.iter_mut().filter_map(Json::as_object_mut).for_each(change);
}

/// Only 0.3 says what kind of thing an object is.
fn mark(value: &mut Object, kind: &str, to: Version) {
    match to {
        Version::V1 => drop(value.remove("kind")),
        Version::V03 => value.insert("kind", kind),
    }
}

/// `input-required` in 0.3 is `TASK_STATE_INPUT_REQUIRED` in 1.0.
fn respell(value: &mut Object, key: &str, prefix: &str, to: Version) {
    let name = value[key].as_str().unwrap_or("unknown").trim_start_matches(prefix);
    let name = match to {
        Version::V1 => format!(
            "{prefix}{}",
            name.replace("unknown", "unspecified").replace('-', "_").to_uppercase()
        ),
        Version::V03 => name.replace("UNSPECIFIED", "UNKNOWN").replace('_', "-").to_lowercase(),
    };
    value.insert(key, name);
}

fn status(status: &mut Object, to: Version) {
    respell(status, "state", STATE, to);
    each(status, "message", |found| message(found, to));
}

fn message(message: &mut Object, to: Version) {
    mark(message, "message", to);
    respell(message, "role", ROLE, to);
    each(message, "parts", |found| part(found, to));
}

fn part(part: &mut Object, to: Version) {
    let kind = ["text", "data"].into_iter().find(|key| part.get(key).is_some()).unwrap_or("file");
    mark(part, kind, to);
    match to {
        Version::V1 => {
            let mut file = part.remove("file").and_then(Json::into_object).unwrap_or_default();
            FILE.into_iter().for_each(|(v1, v03)| {
                file.remove(v03).into_iter().for_each(|value| part.insert(v1, value))
            });
        }
        Version::V03 if kind == "file" => {
            let file: Object =
                FILE.into_iter().filter_map(|(v1, v03)| Some((v03, part.remove(v1)?))).collect();
            part.insert("file", file);
        }
        // In 0.3 data is always an object.
        Version::V03 => {
            if let Some(data) = part.get_mut("data").filter(|data| data.as_object().is_none()) {
                *data = object! {"value": mem::take(data)}.into();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const V1: &str = r#"{"task":{"id":"t","novel":1,
        "status":{"state":"TASK_STATE_INPUT_REQUIRED","message":{"role":"ROLE_AGENT","parts":[{"text":"?"}]}},
        "history":[{"role":"ROLE_USER","parts":[{"raw":"AA==","mediaType":"image/png"}]}],
        "artifacts":[{"parts":[{"data":{"kind":"mine"}},{"url":"u","filename":"f"}]}]}}"#;
    const V03: &str = r#"{"kind":"task","id":"t","novel":1,
        "status":{"state":"input-required","message":{"kind":"message","role":"agent","parts":[{"kind":"text","text":"?"}]}},
        "history":[{"kind":"message","role":"user","parts":[{"kind":"file","file":{"bytes":"AA==","mimeType":"image/png"}}]}],
        "artifacts":[{"parts":[{"kind":"data","data":{"kind":"mine"}},{"kind":"file","file":{"uri":"u","name":"f"}}]}]}"#;

    #[test]
    fn results_translate_both_ways() {
        let update = |state: &str| {
            format!(r#"{{"statusUpdate":{{"status":{{"state":"TASK_STATE_{state}"}}}}}}"#)
        };
        for (v1, v03) in [
            (V1, V03),
            (
                &update("WORKING"),
                r#"{"kind":"status-update","status":{"state":"working"},"final":false}"#,
            ),
            (
                &update("FAILED"),
                r#"{"kind":"status-update","status":{"state":"failed"},"final":true}"#,
            ),
        ] {
            let (v1, v03) = (Json::parse(v1).unwrap(), Json::parse(v03).unwrap());
            assert_eq!(result(v1.clone(), true, Version::V03), v03);
            assert_eq!(result(v03, true, Version::V1), v1);
        }
    }

    #[test]
    fn not_waiting_is_translated_and_push_notifications_are_not() {
        let mut params = object! {"configuration": object! {"blocking": false}};
        assert_eq!(request("message/send", &mut params, Version::V1), Some("SendMessage"));
        assert_eq!(params.to_compact(), r#"{"configuration":{"returnImmediately":true}}"#);
        params.child("configuration").insert("taskPushNotificationConfig", Object::new());
        assert_eq!(request("SendMessage", &mut params, Version::V03), None);
    }
}
