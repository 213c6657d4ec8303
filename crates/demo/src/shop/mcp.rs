//! Serves the shop's tools over MCP.

use custody_evidence::{Json, Object, object};
use custody_protocol::{
    AuthError, AuthInfo, Call, Channel, RpcError, ToolServer, error_result, json_result,
};

use super::{BAD_TOKEN, Shop};

impl ToolServer for Shop {
    type Caller = ();

    const NAME: &'static str = "custody-shop";

    async fn authenticate(&self, auth: AuthInfo<'_>) -> Result<(), AuthError> {
        let is_admitted = auth.channel == Channel::Stdio || self.accepts(auth.bearer);
        is_admitted.then_some(()).ok_or_else(|| AuthError::forbidden(BAD_TOKEN))
    }

    fn tools(&self, (): &()) -> Vec<Json> {
        let customer = ("customer_id", "string");
        vec![
            definition("customer.lookup", "Look up a customer", &[customer]),
            definition(
                "stripe.refund",
                "Refund a customer an amount in cents",
                &[customer, ("amount", "integer")],
            ),
            definition(
                "refund.status",
                "Find a refund by its idempotency key",
                &[("key", "string")],
            ),
        ]
    }

    async fn call(&self, (): &(), call: Call) -> Result<Object, RpcError> {
        let key = call.meta["agent-custody/operation"]["idempotencyKey"].as_str();
        let receipt = &call.meta["agent-custody/receipt"];
        Ok(match self.serve(&call.name, &call.arguments, key, receipt).await {
            Ok(answer) => json_result(&answer.into()),
            Err(error) => error_result(error.to_string()),
        })
    }
}

fn definition(name: &str, description: &str, arguments: &[(&str, &str)]) -> Json {
    let properties: Object =
        arguments.iter().map(|(name, kind)| (*name, object! { "type": *kind })).collect();
    let required: Json = properties.keys().collect();
    let schema = object! { "type": "object", "properties": properties, "required": required };
    object! { "name": name, "description": description, "inputSchema": schema }.into()
}
