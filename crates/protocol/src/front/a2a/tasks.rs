//! Keeping each task to the caller who made it.
//!
//! The remote agent sees one client, the gateway, and would show any task to anybody. So a caller
//! gets each task's id with a tag appended that only they can present. That needs no shared state.

use std::mem;

use custody_evidence::{Digest, Json, Object, Secret};

use crate::RpcError;
use crate::wire::a2a::{self, TASK_NOT_FOUND, is_spelling};

const SEPARATOR: char = '.';
const TAG_LENGTH: usize = 32;

/// Holds the keyed hash of a task's id for one caller.
pub struct Ownership<F>(pub F);

impl<F: Fn(&str) -> Digest> Ownership<F> {
    /// Makes a caller's arguments for the send tool into those to check, send and record: with the
    /// agent's own task ids, and with the text and the ids of their `message` spelled out.
    pub fn admit(&self, arguments: Object) -> Result<Object, RpcError> {
        self.untag_request(arguments, None).map(a2a::spell_out)
    }

    /// Tags every task id in a result of the send tool.
    pub fn hand_over(&self, result: &mut Object) {
        if result["isError"].as_bool() == Some(true) {
            return;
        }
        if let Some(Json::Array(content)) = result.get_mut("content")
            && let Some(text) = content.first_mut().and_then(|item| item.at_mut(["text"]))
            && let Ok(outcome) = Json::parse(text.as_str().unwrap_or_default())
        {
            *text = self.tag(outcome).to_compact().into();
        }
        if let Some(events) = result.get_mut("_meta").and_then(|meta| meta.at_mut([a2a::STREAM])) {
            *events = self.tag(mem::take(events));
        }
    }

    /// Tags every task id in a result of the agent.
    pub(super) fn tag(&self, mut result: Json) -> Json {
        each_task_id(&mut result, &mut |id| {
            *id = self.tagged(id.as_str().unwrap_or_default()).into()
        });
        result
    }

    /// Turns the task ids of a request back into the agent's own. `required` is a param that holds one.
    pub(super) fn untag_request(
        &self,
        mut params: Object,
        required: Option<&str>,
    ) -> Result<Object, RpcError> {
        let not_found = || {
            RpcError::new(
                TASK_NOT_FOUND,
                "task not found: give its id as this gateway returned it to you",
            )
        };
        let named = required.map(|key| {
            params.remove(key).and_then(|id| Some((key, self.untagged(&id)?))).ok_or_else(not_found)
        });
        let named = named.transpose()?;
        let (mut params, mut all_own) = (Json::from(params), true);
        each_task_id(&mut params, &mut |id| match self.untagged(id) {
            Some(own) => *id = own,
            None => all_own = false,
        });
        let mut params = params.into_object().filter(|_| all_own).ok_or_else(not_found)?;
        named.into_iter().for_each(|(key, id)| params.insert(key, id));
        Ok(params)
    }

    fn tagged(&self, id: &str) -> String {
        format!("{id}{SEPARATOR}{}", &self.0(id).to_string()[..TAG_LENGTH])
    }

    fn untagged(&self, tagged: &Json) -> Option<Json> {
        let tagged = tagged.as_str()?;
        let (id, _) = tagged.rsplit_once(SEPARATOR)?;
        (Secret::new(self.tagged(id)) == Secret::new(tagged)).then(|| id.into())
    }
}

fn each_task_id(value: &mut Json, visit: &mut impl FnMut(&mut Json)) {
    match value {
        Json::Array(items) => items.iter_mut().for_each(|item| each_task_id(item, visit)),
        Json::Object(members) => {
            let is_task = members["status"].as_object().is_some();
            for (key, member) in members.iter_mut() {
                let is = |name| is_spelling(key, name);
                match member {
                    Json::Null => {}
                    Json::String(text) if text.is_empty() => {}
                    _ if is("metadata") || is("parts") => {}
                    Json::Array(ids) if is("referenceTaskIds") => {
                        ids.iter_mut().for_each(&mut *visit);
                    }
                    id if is("taskId") || is("referenceTaskIds") || is_task && is("id") => {
                        visit(id)
                    }
                    other => each_task_id(other, visit),
                }
            }
        }
        _ => {}
    }
}
