apiVersion: custody.dev/v1alpha1
kind: CustodyPolicy
metadata: {name: refunds}
spec:
  log:
    ref: {name: main}
  cedar:
    inline: |
      permit (principal, action, resource);
      forbid (principal, action == Action::"stripe.refund", resource) when { context.args.amount > 100000 };
  upstreams:
    # Over MCP, the shop is told which receipt each call has.
    - name: shop
      mcp:
        url: http://shop:8080/mcp
        tokenFrom:
          secretKeyRef: {name: shop, key: token}
  precommit: [stripe.refund]
