//! What MCP's clients and servers declare that they can do, in a form that fits both eras.

use std::fmt;
use std::ops::BitOr;

use custody_evidence::{Json, Object, object};

const APPS: &str = "io.modelcontextprotocol/ui";
const TASKS: &str = "io.modelcontextprotocol/tasks";
const APP_TYPE: &str = "text/html;profile=mcp-app";

/// Each capability of a client that is passed on: its letter, and its place in a declaration.
/// The letters are kept in session ids and in the store, so none may change its meaning.
const KNOWN: [(char, &[&str]); 11] = [
    ('e', &["elicitation"]),
    ('s', &["sampling"]),
    ('r', &["roots"]),
    ('k', &["extensions", TASKS]),
    ('x', &["tasks", "requests", "elicitation", "create"]),
    ('y', &["tasks", "requests", "sampling", "createMessage"]),
    ('a', &["extensions", APPS]),
    ('f', &["elicitation", "form"]),
    ('u', &["elicitation", "url"]),
    ('t', &["sampling", "tools"]),
    ('c', &["sampling", "context"]),
];

/// The capabilities of a client. As text, it is a letter for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Capabilities(u16);

impl Capabilities {
    /// None at all.
    pub const NONE: Self = Self(0);
    /// The modern extension for tasks.
    pub const TASKS: Self = Self(1 << 3);
    pub(crate) const ROOTS: Self = Self(1 << 2);
    const ELICITATION: Self = Self(1);
    const SAMPLING: Self = Self(1 << 1);
    /// A legacy client may run elicitation or sampling as a task of its own, which the server polls.
    const OWN_TASKS: Self = Self(0b11 << 4);

    /// Those that a client's `declaration` has.
    pub(crate) fn declared(declaration: &Json) -> Self {
        Self::select(|(_, path)| declaration.at(*path).is_some_and(|it| it.as_object().is_some()))
    }

    pub(crate) fn from_letters(letters: &str) -> Self {
        Self::select(|(letter, _)| letters.contains(*letter))
    }

    /// These without `others`.
    pub fn without(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }

    pub(crate) fn has_any(self, others: Self) -> bool {
        self.0 & others.0 != 0
    }

    /// Whether a server may put any question to the client.
    pub(crate) fn can_be_asked(self) -> bool {
        self.has_any(Self::ELICITATION | Self::SAMPLING | Self::ROOTS)
    }

    /// Whether a server may send the client a request with `method`.
    pub(crate) fn answers(self, method: &str) -> bool {
        self.has_any(match method {
            "elicitation/create" => Self::ELICITATION,
            "sampling/createMessage" => Self::SAMPLING,
            "roots/list" => Self::ROOTS,
            "tasks/get" | "tasks/result" | "tasks/cancel" => Self::OWN_TASKS,
            _ => Self::NONE,
        })
    }

    pub(crate) fn declaration(self) -> Object {
        let mut declaration = Object::new();
        for (_, path) in self.entries() {
            let leaf = path.iter().fold(&mut declaration, |parent, key| parent.child(key));
            if path.last() == Some(&APPS) {
                leaf.insert("mimeTypes", vec![APP_TYPE]);
            }
        }
        declaration
    }

    fn select(is_wanted: impl Fn(&(char, &[&str])) -> bool) -> Self {
        let wanted = KNOWN.iter().enumerate().filter(|(_, entry)| is_wanted(entry));
        Self(wanted.map(|(bit, _)| 1 << bit).sum())
    }

    fn entries(self) -> impl Iterator<Item = (char, &'static [&'static str])> {
        KNOWN.into_iter().enumerate().filter(move |(bit, _)| self.0 >> bit & 1 == 1).map(|it| it.1)
    }
}

impl BitOr for Capabilities {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl fmt::Display for Capabilities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entries().try_for_each(|(letter, _)| letter.fmt(f))
    }
}

/// What decides how a session with an upstream is opened for a client.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Profile {
    /// What the client has declared.
    pub capabilities: Capabilities,
    /// Whether it has opened a session in a legacy revision.
    pub is_legacy: bool,
    /// Whether it runs on this machine, so that its roots name this machine's files.
    pub is_local: bool,
}

impl Profile {
    /// A client that can do everything, and so is offered every tool.
    pub const MOST_CAPABLE: Self = Self {
        capabilities: Capabilities(((1 << KNOWN.len()) - 1) & !Capabilities::TASKS.0),
        is_legacy: true,
        is_local: true,
    };

    /// Its members, as they are stored. One that has its default is left out.
    pub fn to_object(self) -> Object {
        let letters =
            (self.capabilities != Capabilities::NONE).then(|| self.capabilities.to_string());
        Object::new()
            .with_some("legacy", self.is_legacy.then_some(true))
            .with_some("local", self.is_local.then_some(true))
            .with_some("capabilities", letters)
    }

    /// Reads what [`to_object`](Self::to_object) wrote.
    pub fn from_json(json: &Json) -> Self {
        Self {
            capabilities: Capabilities::from_letters(
                json["capabilities"].as_str().unwrap_or_default(),
            ),
            is_legacy: json["legacy"].is_true(),
            is_local: json["local"].is_true(),
        }
    }
}

/// What a server offers beside tools.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features {
    /// Resources and their templates.
    pub resources: bool,
    /// Subscriptions to resources.
    pub subscriptions: bool,
    /// Prompts.
    pub prompts: bool,
    /// Completions of the arguments of prompts and templates.
    pub completions: bool,
    /// Log messages.
    pub logging: bool,
    /// Tasks, of either era.
    pub tasks: bool,
    /// MCP Apps.
    pub apps: bool,
}

impl Features {
    /// Those that a server's `declaration` has.
    pub(crate) fn declared(declaration: &Json) -> Self {
        let has = |path: &[&str]| declaration.at(path).is_some_and(|it| it.as_object().is_some());
        Self {
            resources: has(&["resources"]),
            subscriptions: declaration["resources"]["subscribe"].is_true(),
            prompts: has(&["prompts"]),
            completions: has(&["completions"]),
            logging: has(&["logging"]),
            tasks: has(&["tasks"]) || has(&["extensions", TASKS]),
            apps: has(&["extensions", APPS]),
        }
    }

    /// Whether such a server may send a client anything that is not about a call's progress.
    pub fn notifies(self) -> bool {
        self.resources || self.prompts || self.logging || self.tasks
    }

    pub(crate) fn declaration(self, is_modern: bool) -> Object {
        let flag = |is_set: bool| is_set.then(Object::new);
        let changing = || object! {"listChanged": true};
        let resources = changing().with_some("subscribe", self.subscriptions.then_some(true));
        let legacy_tasks = object! {
            "list": Object::new(),
            "cancel": Object::new(),
            "requests": object! {"tools": object! {"call": Object::new()}},
        };
        let extensions = Object::new()
            .with_some(APPS, flag(self.apps))
            .with_some(TASKS, flag(self.tasks && is_modern));
        Object::new()
            .with_some("resources", self.resources.then_some(resources))
            .with_some("prompts", self.prompts.then(changing))
            .with_some("completions", flag(self.completions))
            .with_some("logging", flag(self.logging))
            .with_some("tasks", (self.tasks && !is_modern).then_some(legacy_tasks))
            .with_some("extensions", (!extensions.is_empty()).then_some(extensions))
    }
}

impl BitOr for Features {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            resources: self.resources || other.resources,
            subscriptions: self.subscriptions || other.subscriptions,
            prompts: self.prompts || other.prompts,
            completions: self.completions || other.completions,
            logging: self.logging || other.logging,
            tasks: self.tasks || other.tasks,
            apps: self.apps || other.apps,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capabilities_survive_as_letters_and_unknown_ones_are_dropped() {
        let known = r#"{"elicitation":{"url":{}},"roots":{},"extensions":{"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}}}"#;
        let mut declaration = Json::parse(known).unwrap();
        declaration.as_object_mut().unwrap().insert("experimental", Object::new());
        let capabilities = Capabilities::declared(&declaration);
        assert_eq!(capabilities.to_string(), "erau");
        assert_eq!(
            Json::from(Capabilities::from_letters("erau").declaration()),
            Json::parse(known).unwrap()
        );
        let methods = ["elicitation/create", "sampling/createMessage", "roots/list", "tasks/get"];
        assert_eq!(methods.map(|it| capabilities.answers(it)), [true, false, true, false]);
        assert_eq!((Capabilities::TASKS | Capabilities::OWN_TASKS).to_string(), "kxy");
    }
}
