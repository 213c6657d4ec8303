# An edit decides the next call. One that does not compile leaves the last good rules in force.
apiVersion: v1
kind: ConfigMap
metadata:
  name: refund-rules
data:
  policy.cedar: |
    @id("look-up")
    permit (principal, action == Action::"customer.lookup", resource);

    @id("small-refunds-to-verified-customers")
    permit (principal, action == Action::"stripe.refund", resource)
    when { context.args.amount <= 100000 && context.facts.customer.verified };
