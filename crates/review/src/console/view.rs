//! The types and functions that several templates use.

use custody_evidence::Time;
use custody_evidence::receipt::Status;
use uuid::Uuid;

use crate::explain::VerifyState;

/// What a template needs to link to the other pages.
#[derive(Clone, Copy)]
pub struct PageContext<'a> {
    pub title: &'a str,
    /// The path from this page to the root of the console.
    pub root: &'a str,
    pub is_static: bool,
    pub is_editable: bool,
}

impl PageContext<'_> {
    pub fn home(&self) -> String {
        format!("{}{}", self.root, if self.is_static { "index.html" } else { "" })
    }

    pub fn receipt(&self, id: Uuid) -> String {
        format!("{}r/{id}{}", self.root, if self.is_static { ".html" } else { "" })
    }
}

/// A short status. It has a mark as well as a colour, for readers who cannot tell colours apart.
#[derive(Clone)]
pub struct Indicator {
    /// The CSS class: `ok`, `warn`, `bad` or `muted`.
    pub color: &'static str,
    pub text: String,
    pub detail: String,
}

impl Indicator {
    pub fn new(color: &'static str, text: impl ToString, detail: impl ToString) -> Self {
        Self { color, text: text.to_string(), detail: detail.to_string() }
    }

    pub fn of(checked: &VerifyState) -> Self {
        match checked {
            VerifyState::Unchecked => Self::new("muted", "not checked", ""),
            VerifyState::Pending => Self::new("warn", "not logged yet", ""),
            VerifyState::Report(report) if report.ok() => Self::new("ok", "verified", ""),
            VerifyState::Report(_) => Self::new("bad", "NOT VERIFIED", ""),
        }
    }

    pub fn is_failure(&self) -> bool {
        self.color == "bad"
    }

    /// Removes the green colour, for an indicator that is shown beside a failure.
    pub fn mute(&mut self) {
        if self.color == "ok" {
            self.color = "muted";
        }
    }

    pub fn mark(&self) -> char {
        match self.color {
            "ok" => '✓',
            "warn" => '!',
            "bad" => '✗',
            _ => '–',
        }
    }
}

pub fn color(status: Option<Status>) -> &'static str {
    match status {
        Some(Status::Executed) => "ok",
        Some(Status::Denied) => "bad",
        Some(_) => "warn",
        None => "muted",
    }
}

pub fn format_time(time: Time) -> String {
    time.timestamp().strftime("%F %T").to_string()
}
