//! The requests that a front passes to its server as a [`Call`](crate::Call).

/// An MCP method that an upstream answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are MCP's")]
pub enum Method {
    #[default]
    CallTool,
    ReadResource,
    GetPrompt,
    ListResources,
    ListTemplates,
    ListPrompts,
    Complete,
    Subscribe,
    GetTask,
    GetTaskResult,
    UpdateTask,
    CancelTask,
    ListTasks,
}

const NAMES: [(Method, &str); 13] = [
    (Method::CallTool, "tools/call"),
    (Method::ReadResource, "resources/read"),
    (Method::GetPrompt, "prompts/get"),
    (Method::ListResources, "resources/list"),
    (Method::ListTemplates, "resources/templates/list"),
    (Method::ListPrompts, "prompts/list"),
    (Method::Complete, "completion/complete"),
    (Method::Subscribe, "resources/subscribe"),
    (Method::GetTask, "tasks/get"),
    (Method::GetTaskResult, "tasks/result"),
    (Method::UpdateTask, "tasks/update"),
    (Method::CancelTask, "tasks/cancel"),
    (Method::ListTasks, "tasks/list"),
];

impl Method {
    /// Its name on the wire.
    pub fn as_str(self) -> &'static str {
        NAMES[self as usize].1
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|(_, known)| *known == name).map(|(method, _)| *method)
    }

    /// The param that says what the request is about. A modern client repeats it in `Mcp-Name`.
    pub fn subject(self) -> Option<&'static str> {
        match self {
            Self::CallTool | Self::GetPrompt => Some("name"),
            Self::ReadResource | Self::Subscribe => Some("uri"),
            Self::GetTask | Self::GetTaskResult | Self::UpdateTask | Self::CancelTask => {
                Some("taskId")
            }
            _ => None,
        }
    }

    pub(crate) fn exists_in(self, is_modern: bool) -> bool {
        match self {
            Self::Subscribe | Self::GetTaskResult | Self::ListTasks => !is_modern,
            Self::UpdateTask => is_modern,
            _ => true,
        }
    }

    /// Whether its result may ask for input, so that the client sends the request again.
    pub(crate) fn has_rounds(self) -> bool {
        matches!(self, Self::CallTool | Self::ReadResource | Self::GetPrompt)
    }

    /// Whether a modern result has to say for how long it may be cached.
    pub(crate) fn is_cacheable(self) -> bool {
        matches!(
            self,
            Self::ReadResource | Self::ListResources | Self::ListTemplates | Self::ListPrompts
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_method_is_found_under_its_own_name() {
        for (method, name) in NAMES {
            assert_eq!((method.as_str(), Method::named(name)), (name, Some(method)));
        }
    }
}
