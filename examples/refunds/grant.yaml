# The operator signs this, and writes the agent's way in to the Secret support-agent-grant.
apiVersion: custody.dev/v1alpha1
kind: AgentGrant
metadata:
  name: support-agent
spec:
  policyRef: {name: refunds}
  principal: user_456
  agent: support-agent
  scopes: [stripe.refund]
  ttl: 8h
