//! The trait that a server implements to be served by a front, and its authentication types.

use std::net::SocketAddr;

use custody_evidence::{Digest, Json, Object};
use custody_settings::OriginAccess;
use smol_str::SmolStr;
use tokio::sync::watch;

use crate::budget::Reservation;
use crate::{Call, Features, Limits, Mirrors, Profile, RpcError};

/// What a front serves. There are no sessions at this level: every request is authenticated anew.
pub trait ToolServer: Send + Sync + 'static {
    /// Whoever made a request, once that is known.
    type Caller: Send + Sync + 'static;

    /// The name under which the server introduces itself.
    const NAME: &'static str;

    /// Whether arguments may hold integers beyond 2^53. Not where they are digested as canonical JSON.
    const TAKES_LONG_INTEGERS: bool = false;

    /// Whether [`authenticate`](Self::authenticate) refuses a request whose token is wrong. A request
    /// with a token is then served whatever web page has sent it.
    const CHECKS_TOKENS: bool = false;

    /// Whether it passes requests on to upstreams. It then gets a [`Call`] for every
    /// [`Method`](crate::Method), and not only for tools.
    const IS_RELAY: bool = false;

    /// Decides who is asking. Over HTTP this runs before the body is read.
    fn authenticate(
        &self,
        auth: AuthInfo<'_>,
    ) -> impl Future<Output = Result<Self::Caller, AuthError>> + Send;

    /// An empty reservation, to which the memory of one request of `caller` is charged.
    fn reservation(&self, _caller: &Self::Caller) -> Reservation {
        Reservation::default()
    }

    /// The MCP definitions of the tools that `caller` may see, in a stable order.
    fn tools(&self, caller: &Self::Caller) -> Vec<Json>;

    /// As [`tools`](Self::tools), for a server whose list depends on the kind of client.
    fn tools_for(
        &self,
        caller: &Self::Caller,
        _client: Profile,
    ) -> impl Future<Output = Vec<Json>> + Send {
        async { self.tools(caller) }
    }

    /// What it offers `caller` beside tools.
    fn description(&self, _caller: &Self::Caller) -> Description {
        Description::default()
    }

    /// Whether it may have notifications for any client, other than of progress and of new tools.
    fn notifies(&self) -> bool {
        false
    }

    /// Tells callers apart, and stays the same when a caller's credential is renewed.
    fn identity(&self, _caller: &Self::Caller) -> Option<Digest> {
        None
    }

    /// Runs a call and returns MCP's result object. A tool that fails is a result with `isError`;
    /// an [`RpcError`] is for a request that makes no sense.
    ///
    /// The future is always run to its end, whatever the client does, and shutdown waits for it.
    /// The request's reservation is the [current](Reservation::current) one meanwhile.
    fn call(
        &self,
        caller: &Self::Caller,
        call: Call,
    ) -> impl Future<Output = Result<Object, RpcError>> + Send;

    /// Whether `caller` may still be served, and use the tool `scope` if one is given. A front asks
    /// this before it passes on anything that comes after a request was admitted.
    fn check_access(&self, _caller: &Self::Caller, _scope: Option<&str>) -> Result<(), RpcError> {
        Ok(())
    }

    /// Whether what `caller` has answered to an upstream's question may be sent there.
    fn check_answer(&self, _caller: &Self::Caller, _answer: &Json) -> Result<(), RpcError> {
        Ok(())
    }

    /// Fires when [`tools`](Self::tools) may have changed for anybody. Fronts tell only the clients
    /// whose own list differs. `None` if the tools never change.
    fn tools_changed(&self) -> Option<watch::Receiver<()>> {
        None
    }

    /// The arguments of a tool that modern clients repeat in headers, for the front to compare.
    fn mirrors(&self, _caller: &Self::Caller, _tool: &str) -> Mirrors {
        Mirrors::default()
    }

    /// Keeps `note` for a little while, where any replica can [take](Self::take_note) it for the same
    /// caller and `topic`. An error says why not, in words for the caller.
    fn leave_note(
        &self,
        _caller: &Self::Caller,
        _topic: &str,
        _note: Object,
    ) -> impl Future<Output = Result<(), String>> + Send {
        async { Err("there is no other to pass it to".into()) }
    }

    /// Removes and returns the note that was left on `topic`.
    fn take_note(
        &self,
        _caller: &Self::Caller,
        _topic: &str,
    ) -> impl Future<Output = Option<Object>> + Send {
        async { None }
    }

    /// What the web pages of `origin` may do.
    fn origin_access(&self, _origin: &str) -> OriginAccess {
        OriginAccess::None
    }

    /// The limits in force now.
    fn limits(&self) -> Limits {
        Limits::default()
    }
}

/// What a server offers one caller beside tools.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Description {
    /// The capabilities that it declares.
    pub features: Features,
    /// What it tells the model about its tools.
    pub instructions: Option<String>,
    /// Names the upstreams that serve resources and prompts now. When these change, the lists have.
    pub sources: Vec<SmolStr>,
}

/// The credentials of a request, and how it arrived.
#[derive(Clone, Copy)]
pub struct AuthInfo<'a> {
    /// The token of `Authorization: Bearer`.
    pub bearer: Option<&'a str>,
    /// The value of `X-Agent-Custody-Grant`.
    pub grant: Option<&'a str>,
    /// How the request arrived.
    pub channel: Channel,
}

/// How a request arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// From the process that started us.
    Stdio,
    /// On a listener that is bound to a loopback address.
    Loopback,
    /// On any other listener.
    Network,
}

impl Channel {
    /// The channel of a listener that is bound to `address`.
    pub fn of(address: SocketAddr) -> Self {
        if address.ip().is_loopback() { Self::Loopback } else { Self::Network }
    }
}

/// Why authentication failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct AuthError {
    /// What the caller is told.
    pub reason: String,
    /// The `WWW-Authenticate` value of a 401. Without one the status is 403.
    pub challenge: Option<String>,
}

impl AuthError {
    /// A 403. MCP clients show its reason, while they take a 401 as the start of an OAuth flow.
    pub fn forbidden(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), challenge: None }
    }
}
