//! A session's state, and the rows that each event adds to it.

use std::path::{Path, PathBuf};

use custody_evidence::{Digest, Json, Object, object};
use custody_verifier::Limits;
use custody_verifier::chain::journal;
use serde::{Deserialize, Serialize};

use crate::tool_call::{self, ToolCall};
use crate::{Agent, Producer, Sealed};

/// A segment ends where a hosted verifier would refuse a longer chain.
const SEGMENT_ROWS: usize = Limits::HOSTED.max_chain_entries;
const NOTICE_INTERVAL_SECONDS: i64 = 600;

/// A session's state without its rows, so that an event costs the same however long the session is.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    /// The agent that runs it.
    pub agent: Agent,
    /// Its id, in a form that is safe as a file name.
    pub id: String,
    /// The project's directory.
    pub root: PathBuf,
    /// The latest receipt.
    pub sealed: Option<Sealed>,
    pub(crate) model: String,
    pub(crate) segment: Segment,
    turns: u64,
    /// When the user was last told of the receipt, and how many files it had.
    notice: Option<(i64, usize)>,
}

/// The chain that is being written.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Segment {
    /// How many segments came before it.
    pub earlier: u32,
    pub head: String,
    pub rows: usize,
    pub sealed_rows: usize,
    pub tool_calls: usize,
    /// Each written file and the last call that wrote it, in the order of first touch.
    pub files: Vec<(String, String)>,
}

/// What an event does to a session.
#[derive(Debug, Default)]
pub struct Step {
    /// The rows to append to the current segment's journal.
    pub rows: Vec<Object>,
    /// Whether a seal is due after them.
    pub seals: bool,
}

impl Session {
    /// A session without rows.
    pub fn new(agent: Agent, id: &str, root: &Path, model: &str) -> Self {
        Self {
            agent,
            id: Self::file_id(id),
            root: tool_call::normalized(root),
            sealed: None,
            model: model.to_owned(),
            segment: Segment::default(),
            turns: 0,
            notice: None,
        }
    }

    /// The agent's id of a session, or its hash if that could lead out of a directory.
    pub(crate) fn file_id(id: &str) -> String {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if id.len() <= 128 && id.bytes().all(is_plain) {
            id.to_owned()
        } else {
            Digest::of(id).to_string()
        }
    }

    /// The name of the current segment's receipt.
    pub fn run_id(&self) -> String {
        match self.segment.earlier {
            0 => self.id.clone(),
            earlier => format!("{}-s{}", self.id, earlier + 1),
        }
    }

    /// How many rows no receipt has yet.
    pub fn unsealed_rows(&self) -> usize {
        self.segment.rows - self.segment.sealed_rows
    }

    pub(crate) fn is_full(&self) -> bool {
        self.segment.rows >= SEGMENT_ROWS || self.segment.files.len() >= SEGMENT_ROWS
    }

    /// Records one event of the agent, at `now` in Unix seconds.
    pub fn record(&mut self, event: &Json, producer: Producer, now: i64) -> Step {
        let mut payloads = Vec::from_iter(self.next_segment());
        let is_open = self.unsealed_rows() > 0 || !payloads.is_empty();
        let mut ends = true;
        match event["hook_event_name"].as_str().unwrap_or_default() {
            "PostToolUse" | "PostToolUseFailure" => {
                if self.segment.rows == 0 && payloads.is_empty() {
                    payloads.push(self.session_started(producer));
                }
                payloads.push(self.tool_call(event));
                ends = false;
            }
            "Stop" if is_open => {
                self.turns += 1;
                let message = tool_call::hash(&event["last_assistant_message"]);
                payloads.push(object! { "event": "turn_ended", "turn": self.turns, "last_message_sha256": message });
            }
            "SessionEnd" if is_open => {
                let reason = event["reason"].as_str().or(event["end_reason"].as_str());
                payloads.push(
                    object! { "event": "session_ended", "reason": reason.unwrap_or("unknown") },
                );
            }
            _ => ends = false,
        }
        let rows = payloads.into_iter().map(|payload| self.link(payload.with("ts", now))).collect();
        Step { rows, seals: ends || self.is_full() }
    }

    /// If the segment is full and sealed, starts the next one and returns its first row.
    fn next_segment(&mut self) -> Option<Object> {
        let previous =
            self.sealed.as_ref().filter(|_| self.is_full() && self.unsealed_rows() == 0)?.digest;
        self.segment = Segment { earlier: self.segment.earlier + 1, ..Segment::default() };
        Some(
            object! { "event": "segment_started", "segment": self.segment.earlier + 1, "prev_receipt_sha256": previous },
        )
    }

    fn session_started(&self, Producer { name, version }: Producer) -> Object {
        object! {
            "event": "session_started",
            "agent": self.agent.as_str(),
            "producer": format!("{name} {version}"),
            "project": self.root.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        }
    }

    fn tool_call(&mut self, event: &Json) -> Object {
        let ToolCall { row, written } = ToolCall::of(event, self.agent, &self.root);
        let step = row["tool_use_id"].as_str().unwrap_or_default();
        for path in written {
            match self.segment.files.iter_mut().find(|(known, _)| *known == path) {
                Some((_, last_step)) => step.clone_into(last_step),
                None => self.segment.files.push((path, step.to_owned())),
            }
        }
        self.segment.tool_calls += 1;
        row
    }

    fn link(&mut self, payload: Object) -> Object {
        let row = journal::link(payload, self.segment.rows, &self.segment.head);
        row["event_hash"].as_str().unwrap_or_default().clone_into(&mut self.segment.head);
        self.segment.rows += 1;
        row
    }

    /// Whether the user should be told of the latest receipt. If so, they are marked as told.
    pub(crate) fn take_notice(&mut self, now: i64) -> bool {
        let files = self.segment.files.len();
        let is_due = self
            .notice
            .is_none_or(|(at, known)| now - at >= NOTICE_INTERVAL_SECONDS || known != files);
        if is_due {
            self.notice = Some((now, files));
        }
        is_due
    }
}
