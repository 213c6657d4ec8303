# Which tools exist, where they live, and the rules. The operator runs a gateway for it.
apiVersion: custody.dev/v1alpha1
kind: CustodyPolicy
metadata:
  name: refunds
spec:
  log:
    ref: {name: main}
  cedar:
    configMapRef: {name: refund-rules}
  # Agents see stripe.refund as stripe_refund, because some hosts refuse a name with a dot.
  toolNames: portable
  upstreams:
    - name: payments
      rest:
        baseUrl: http://shop:8080
        # The gateway adds this bearer token. The agent never sees it.
        tokenFrom:
          secretKeyRef: {name: shop, key: token}
        tools:
          - name: customer.lookup
            description: Look up a customer
            method: GET
            path: /v1/customers/{customer_id}
          - name: stripe.refund
            description: Refund an amount of cents to a customer
            method: POST
            path: /v1/refunds
            inputSchema:
              type: object
              required: [customer_id, amount]
              properties:
                customer_id: {type: string}
                amount: {type: integer}
  # The gateway asks the shop about the customer itself, so the rules need not believe the agent.
  facts:
    - name: customer
      tool: customer.lookup
      args: {customer_id: $args.customer_id}
      forTools: [stripe.refund]
  # A refund is sent only once its authorization is in the log.
  precommit: [stripe.refund]
