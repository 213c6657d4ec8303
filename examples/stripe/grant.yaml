# The operator signs this, and writes the agent's way in to the Secret billing-agent-grant.
apiVersion: custody.dev/v1alpha1
kind: AgentGrant
metadata:
  name: billing-agent
spec:
  policyRef: {name: stripe}
  principal: billing-team
  agent: billing-agent
  scopes: [refund]
  ttl: 8h
