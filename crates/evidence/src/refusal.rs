//! Why a gateway did not forward a call, as the text that a receipt records and an agent is told.
//!
//! Receipts hold only the text. Each wording is declared once below, and serves for both writing and
//! parsing. Released receipts must still parse, so a wording is never changed or removed.

use std::fmt;

use uuid::Uuid;

use crate::Time;

/// Declares [`Refusal`]. A variant lists its fields in the order in which its wording has them.
macro_rules! refusals {
    ($($(#[$doc:meta])* $name:ident $({ $($field:ident: $type:ty),+ })? = $wording:literal,)*) => {
        /// Why a call was not forwarded. It displays as the text in a receipt.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[expect(missing_docs, reason = "a variant's wording shows what its fields are")]
        pub enum Refusal {
            $($(#[$doc])* $name $({ $($field: $type),+ })?,)*
            /// A text that this version does not write, such as that of another implementation.
            Other(String),
        }

        impl Refusal {
            /// Reads a text from a receipt. The first wording that fits it decides.
            pub fn parse(text: &str) -> Self {
                let read = None$(.or_else(|| {
                    let mut _values = placeholder_values($wording, text)?.into_iter();
                    Some(Self::$name $({ $($field: _values.next()?.parse().ok()?),+ })?)
                }))*;
                read.unwrap_or_else(|| Self::Other(text.to_owned()))
            }
        }

        impl fmt::Display for Refusal {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$name $({ $($field),+ })? => write!(f, $wording $($(, $field = $field)+)?),)*
                    Self::Other(text) => f.write_str(text),
                }
            }
        }
    };
}

refusals! {
    /// The Cedar rule at this position in the policy could not be evaluated.
    RuleFailed { position: usize, why: String } = "policy{position}: {why}",
    /// The grant has made too many calls in this minute.
    RateLimited { limit: u32, until: Time } =
        "delegation grant allows {limit} calls a minute; try again at {until}",
    /// The grant has made all the calls that it may.
    CallsUsedUp { limit: u32 } = "delegation grant allows {limit} calls in all, and they are used up",
    /// The grant was not in force when the call arrived.
    GrantInactive { state: String } = "delegation grant {state}",
    /// The grant ended after the call was allowed.
    GrantEnded { state: String } = "the delegation grant {state} before the call was forwarded",
    /// The receipt would have let its readers call tools.
    CredentialInRequest { tool: String } =
        "tool \"{tool}\" was not called: the request holds a credential for this gateway; leave it out",
    /// The grant does not cover the tool.
    OutOfScope { tool: String } = "tool \"{tool}\" is not in the delegation scopes",
    /// The upstream has changed a tool that is pinned.
    PinMismatch { tool: String } =
        "tool \"{tool}\" is withheld: its definition differs from the pinned one",
    /// A `forbid` uses the tool's portable name, and so would not apply to it.
    RuleNamesListedName { listed: String, tool: String } =
        "a forbid rule names \"{listed}\", which rules know as \"{tool}\"; the tool is withheld until the rule is corrected",
    /// The tool is granted, but is not on offer.
    NotOffered = "no upstream offers this tool now",
    /// A fact's lookup copies an argument that the call lacks.
    FactArgumentMissing { key: String, argument: String } =
        "fact argument \"{key}\" needs call argument \"{argument}\", which is missing",
    /// A fact could not be looked up.
    FactLookupFailed { fact: String, tool: String, why: String } =
        "fact \"{fact}\" lookup via {tool} failed: {why}",
    /// A counter adds up an argument that is not an amount.
    NotCountable { counter: String, argument: String } =
        "counter \"{counter}\" adds up the argument \"{argument}\", which must be a number from 0 to 100 billion",
    /// The upstream may read the arguments as other values than the rules saw.
    AmbiguousArguments { why: String } = "the call was not forwarded: {why}",
    /// The call needs an approval, and has no valid one.
    ApprovalRejected { why: String } = "approval rejected: {why}",
    /// The call waits for an approver.
    ApprovalPending { request: Uuid } = "approval is pending: a human has been asked \
        (request {request}). Call again later with exactly the same arguments",
    /// The approval stopped being valid after the call was allowed.
    ApprovalEnded { why: String } = "approval rejected before the call was forwarded: {why}",
    /// The approval could not be marked as used.
    ApprovalNotConsumed { why: String } = "approval could not be consumed: {why}",
    /// The amount does not fit into the budget, whose name is given in quotes.
    OverBudget { budget: String, period: String } =
        "operation not forwarded: the amount exceeds what is left of budget {budget} for {period}",
    /// The call is a retry of a financial operation.
    OperationRepeated = "operation not forwarded: it has been begun before",
    /// The call reuses the id of a different financial operation.
    OperationIdReused =
        "operation not forwarded: its id belongs to an operation that differs from this call",
    /// A financial operation is invalid, or could not be sent.
    OperationNotSent { why: String } = "operation not forwarded: {why}",
    /// The call must be in the log before it is forwarded, and the log failed.
    AuthorizationNotLogged { why: String } =
        "the log did not commit the authorization, so the call was not forwarded: {why}",
    /// The call must be in the log before it is forwarded, and the gateway stopped first.
    GatewayStopped =
        "the gateway stopped before the authorization was logged, so the call was not forwarded",
    /// Storing the call's intent seemed to fail, but had succeeded.
    IntentUnconfirmed =
        "the evidence store did not confirm that it had the call, so the call was not forwarded",
}

/// What `text` has in place of each `{placeholder}` of `wording`, if the rest of it is the same.
fn placeholder_values<'a>(wording: &str, text: &'a str) -> Option<Vec<&'a str>> {
    let mut literals = wording.split(['{', '}']).step_by(2);
    let mut rest = text.strip_prefix(literals.next()?)?;
    let (mut literals, mut values) = (literals.peekable(), Vec::new());
    while let Some(literal) = literals.next() {
        let (value, after) = match literals.peek() {
            Some(_) => rest.split_once(literal)?,
            None => (rest.strip_suffix(literal)?, ""),
        };
        values.push(value);
        rest = after;
    }
    rest.is_empty().then_some(values)
}

#[cfg(test)]
mod tests {
    use super::Refusal::*;
    use super::*;

    const ID: &str = "6f9619ff-8b86-4011-b42d-00c04fc964ff";

    /// Each variant, with its text as the gateways of version 0.1 write it.
    #[rustfmt::skip]
    fn samples() -> Vec<(Refusal, &'static str)> {
        let s = String::from;
        vec![
            (RuleFailed { position: 3, why: s("no attribute `a`: b") }, "policy3: no attribute `a`: b"),
            (RateLimited { limit: 5, until: Time::from_millis(0) }, "delegation grant allows 5 calls a minute; try again at 1970-01-01T00:00:00.000Z"),
            (CallsUsedUp { limit: 2 }, "delegation grant allows 2 calls in all, and they are used up"),
            (GrantInactive { state: s("has been revoked") }, "delegation grant has been revoked"),
            (GrantEnded { state: s("has expired") }, "the delegation grant has expired before the call was forwarded"),
            (CredentialInRequest { tool: s("a") }, r#"tool "a" was not called: the request holds a credential for this gateway; leave it out"#),
            (OutOfScope { tool: s("stripe.payout") }, r#"tool "stripe.payout" is not in the delegation scopes"#),
            (PinMismatch { tool: s("a") }, r#"tool "a" is withheld: its definition differs from the pinned one"#),
            (NotOffered, "no upstream offers this tool now"),
            (FactArgumentMissing { key: s("id"), argument: s("customer") }, r#"fact argument "id" needs call argument "customer", which is missing"#),
            (FactLookupFailed { fact: s("c"), tool: s("c.get"), why: s("it failed: badly") }, r#"fact "c" lookup via c.get failed: it failed: badly"#),
            (AmbiguousArguments { why: s("it may be read as 1") }, "the call was not forwarded: it may be read as 1"),
            (ApprovalRejected { why: s("the approval has expired") }, "approval rejected: the approval has expired"),
            (ApprovalPending { request: ID.parse().unwrap() }, "approval is pending: a human has been asked (request 6f9619ff-8b86-4011-b42d-00c04fc964ff). Call again later with exactly the same arguments"),
            (ApprovalEnded { why: s("the approval has expired") }, "approval rejected before the call was forwarded: the approval has expired"),
            (ApprovalNotConsumed { why: s("the approval has already been used") }, "approval could not be consumed: the approval has already been used"),
            (OverBudget { budget: s(r#""refunds""#), period: s("2026-10-14") }, r#"operation not forwarded: the amount exceeds what is left of budget "refunds" for 2026-10-14"#),
            (OperationRepeated, "operation not forwarded: it has been begun before"),
            (OperationIdReused, "operation not forwarded: its id belongs to an operation that differs from this call"),
            (OperationNotSent { why: s("its upstream cannot be given an idempotency key") }, "operation not forwarded: its upstream cannot be given an idempotency key"),
            (AuthorizationNotLogged { why: s("the log did not answer in time") }, "the log did not commit the authorization, so the call was not forwarded: the log did not answer in time"),
            (GatewayStopped, "the gateway stopped before the authorization was logged, so the call was not forwarded"),
            (IntentUnconfirmed, "the evidence store did not confirm that it had the call, so the call was not forwarded"),
        ]
    }

    #[test]
    fn every_refusal_is_written_as_released_and_parses_back() {
        for (refusal, text) in samples() {
            assert_eq!(refusal.to_string(), text);
            assert_eq!(Refusal::parse(text), refusal);
        }
    }

    #[test]
    fn a_tool_name_that_quotes_another_refusal_does_not_change_the_kind() {
        for (_, text) in samples() {
            let refusal = OutOfScope { tool: text.into() };
            assert_eq!(Refusal::parse(&refusal.to_string()), refusal);
        }
    }

    #[test]
    fn any_other_text_is_kept_as_it_is() {
        for text in ["", "policy: none", "policyX: no", "no upstream offers this tool now!"] {
            assert_eq!(Refusal::parse(text), Other(text.into()));
            assert_eq!(Refusal::parse(text).to_string(), text);
        }
    }
}
