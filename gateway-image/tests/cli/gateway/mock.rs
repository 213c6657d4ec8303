//! An MCP upstream whose tool, `echo`, answers with the `result` argument that it is given.

use std::sync::{Arc, Mutex};

use custody_e2e::Site;
use custody_evidence::{Json, Object, object};
use custody_protocol::{
    AuthError, AuthInfo, Call, Channel, Front, RpcError, ToolServer, json_result,
};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;

#[derive(Default)]
pub struct Mock {
    pub description: Mutex<String>,
    pub changed: watch::Sender<()>,
}

impl Mock {
    /// Adds a mock to the site's upstreams, and `echo` to its grant.
    pub async fn join(site: &mut Site) -> Arc<Self> {
        let (mock, listener) =
            (Arc::new(Self::default()), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let mut shop = site.config["upstream"].take();
        shop["name"] = "shop".into();
        site.unset("upstream");
        site.config["upstreams"] = json!([shop, {"name": "mock", "url": url}]);
        site.grant(&["echo", "stripe.refund"]);
        let front = Front::new(mock.clone());
        tokio::spawn(async move {
            front
                .serve(listener, front.router(Channel::Loopback), None, std::future::pending())
                .await
        });
        mock
    }
}

impl ToolServer for Mock {
    type Caller = ();

    const NAME: &'static str = "mock";

    async fn authenticate(&self, _: AuthInfo<'_>) -> Result<(), AuthError> {
        Ok(())
    }

    fn tools(&self, (): &()) -> Vec<Json> {
        let description = self.description.lock().unwrap().clone();
        vec![object! { "name": "echo", "description": description, "inputSchema": object! { "type": "object" } }.into()]
    }

    /// `result` is JSON text, so that it can hold what arguments may not. Without one, or in a later
    /// round, the answer shows what arrived. It also says what `progress` and `error` give it.
    async fn call(&self, (): &(), call: Call) -> Result<Object, RpcError> {
        if let Some((progress, message)) =
            call.relay.progress.as_ref().zip(call.arguments.get("progress"))
        {
            progress.report(object! { "progress": 1, "message": message });
        }
        if let Some(message) = call.arguments["error"].as_str() {
            return Err(RpcError::internal(message));
        }
        let round = call.relay.round;
        let result = call.arguments["result"].as_str().filter(|_| round.responses.is_none());
        let seen =
            object! { "meta": call.meta, "state": round.state, "responses": round.responses };
        Ok(result.map_or_else(
            || json_result(&seen.into()),
            |text| Json::parse(text).unwrap().into_object().unwrap(),
        ))
    }

    fn tools_changed(&self) -> Option<watch::Receiver<()>> {
        Some(self.changed.subscribe())
    }
}
