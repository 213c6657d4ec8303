//! Finds the provider's record of an operation, by one read or in a list.

use custody_evidence::capture::{OpenWith, Opened};
use custody_evidence::operation::{List, Unsettled, record_in};
use custody_evidence::receipt::{Bundle, Predicate, field};
use custody_evidence::{Json, Object, object};
use custody_protocol::upstream::{Party, Request, Tool};
use custody_protocol::{Relay, json_result};
use custody_settings::template;
use uuid::Uuid;

use super::Details;
use super::reconcile::StillOpen;
use crate::active_config::ActiveConfig;

const MAX_PAGES: usize = 20;

/// Reads the provider's records for one attempt to settle an operation.
pub struct RecordReader<'a> {
    pub tool: &'a Tool,
    pub details: &'a Details,
    /// What templates may refer to, as [`values_of`] gives it.
    pub values: Object,
    /// The id of the receipt that the record will get.
    pub receipt: Uuid,
}

/// A read, and its result. Of a list, only the operation's own record is kept, because the others
/// may be about other people.
pub struct Read {
    pub args: Json,
    pub result: Json,
}

/// The values of an operation's first call. They come from its receipt and are kept nowhere else, so
/// that one that is erased is really gone.
pub fn values_of(original: &Bundle, details: &Details, config: &ActiveConfig) -> Object {
    let statement = original.envelope.payload_json().unwrap_or_default();
    let open_with = OpenWith { keys: config.capture_key.as_slice(), disclosure: None };
    let opened = Opened::new(Predicate::of(&statement), open_with);
    let first = opened.as_ref().map_or(Predicate::of(&statement), Opened::view);
    let (principal, agent) = (first.json(field::PRINCIPAL_ID), first.json(field::AGENT_ID));
    template::call_values(principal, agent, Some(details.record.idempotency_key))
        .with("args", first.json(field::ARGS))
        .with("result", record_in(first.json(field::RESULT)))
}

impl RecordReader<'_> {
    pub async fn find(&self) -> Result<Read, StillOpen> {
        let lookup = &self.details.lookup;
        let args = template::fill(&lookup.args, &self.values)?.into_object().unwrap_or_default();
        match &lookup.list {
            Some(list) => self.search(list, args).await,
            None => self.read(args).await,
        }
    }

    async fn search(&self, list: &List, mut args: Object) -> Result<Read, StillOpen> {
        let Details { lookup, record: operation, .. } = self.details;
        for _ in 0..MAX_PAGES {
            let read = self.read(args.clone()).await?;
            if read.result["isError"].is_true() {
                return Err(Unsettled::ReadFailed.into());
            }
            let page = record_in(&read.result);
            let records = page.at(list.path.iter().flat_map(|path| path.split('.')));
            let records = records.and_then(Json::as_array).ok_or(StillOpen::NoList)?;
            if let Some(own) =
                records.iter().find(|it| lookup.identifies(it, operation.idempotency_key))
            {
                return Ok(Read { result: json_result(own).into(), ..read });
            }
            let next = records.last().and_then(|last| next_page(list, &args, &page, last));
            args = next.ok_or(StillOpen::NotListed)?;
        }
        Err(StillOpen::TooManyPages(MAX_PAGES))
    }

    async fn read(&self, mut args: Object) -> Result<Read, StillOpen> {
        self.tool.add_fixed_arguments(&mut args, self.values.clone())?;
        let relay = Relay::default();
        let request = Request {
            meta: object! { "agent-custody/receipt": self.receipt },
            party: Party::from_json(&self.details.party),
            ..Request::new(&args, &relay)
        };
        let result = self.tool.call(request).await.map_err(|_| StillOpen::NoAnswer)?;
        Ok(Read { args: args.into(), result: result.into() })
    }
}

/// The arguments that ask for the page after the one that `args` gave, if there is another.
fn next_page(list: &List, args: &Object, page: &Json, last: &Json) -> Option<Object> {
    let cursor: Object = list.next_page.iter().collect();
    let cursor = template::fill_members(&cursor, &object! {"page": page, "last": last}).ok()?;
    let has_ended = cursor.iter().any(|(_, value)| *value == "");
    let next = cursor.into_iter().fold(args.clone(), |next, (name, value)| next.with(name, value));
    (!has_ended && next != *args).then_some(next)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_ends_where_its_cursor_is_missing_or_empty_or_stays_the_same() {
        let list = List { path: None, next_page: [("after".into(), "$page.next".into())].into() };
        let next = |cursor: Json| {
            let (args, page) = (object! {"charge": "c", "after": "a"}, object! {"next": cursor});
            next_page(&list, &args, &page.into(), &Json::Null)
        };
        assert_eq!(next("b".into()), Some(object! {"charge": "c", "after": "b"}));
        assert_eq!([Json::Null, "".into(), "a".into()].map(next), [None, None, None]);
    }
}
