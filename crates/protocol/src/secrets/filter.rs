//! Lets the gateway remove more than its own secrets from what upstreams say.

use custody_evidence::{Json, Object};

/// What a client has to send back as it is. They are the upstream's handles, and not for the model.
const HANDLES: [&[&str]; 4] =
    [&["requestState"], &["nextCursor"], &["taskId"], &["task", "taskId"]];

/// Changes what an upstream says before any client or receipt gets it.
pub trait Filter: Send + Sync {
    /// Filters every key and value of `object`, and returns whether any has changed.
    fn filter_object(&self, object: &mut Object) -> bool;

    /// Filters `text`.
    fn filter_text(&self, text: &mut String);
}

/// Filters a result, or the params of a notification or a question.
pub(crate) fn filter_message(filter: &dyn Filter, message: &mut Object) -> bool {
    fn at<'a>(message: &'a mut Object, path: &[&str]) -> Option<&'a mut Json> {
        message.get_mut(path[0])?.at_mut(&path[1..])
    }
    let take = |path| at(message, path).filter(|it| it.as_str().is_some()).map(std::mem::take);
    let handles = HANDLES.map(take);
    let has_changed = filter.filter_object(message);
    for (path, handle) in HANDLES.into_iter().zip(handles) {
        if let Some((handle, place)) = handle.zip(at(message, path)) {
            *place = handle;
        }
    }
    has_changed
}
