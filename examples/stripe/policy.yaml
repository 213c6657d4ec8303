# Refunds through Stripe's API, within a daily budget.
apiVersion: custody.dev/v1alpha1
kind: CustodyPolicy
metadata:
  name: stripe
spec:
  log:
    ref: {name: stripe-log}
  toolNames: portable
  cedar:
    inline: |
      @id("small-refunds-of-paid-charges")
      permit (principal, action == Action::"refund", resource)
      when { context.args.amount <= 100000 && context.facts.charge.status == "succeeded" };
  upstreams:
    - name: stripe
      rest:
        baseUrl: https://api.stripe.com
        tokenFrom:
          secretKeyRef: {name: stripe, key: key}
        tools:
          - name: refund
            description: Refund an amount of cents of a charge. Each charge can be refunded once
            method: POST
            path: /v1/refunds
            # Stripe takes only forms. No other argument of the agent is sent.
            body: form
            form: [charge, amount]
            # Stripe cannot find a refund by its idempotency key, so the refund carries that key.
            fixedArgs:
              metadata: {custody_key: $operation.idempotencyKey, agent: $grant.agent}
            inputSchema:
              type: object
              required: [charge, amount]
              properties:
                charge: {type: string, description: "The id of the charge, which begins with ch_"}
                amount: {type: integer}
          - name: get_charge
            path: /v1/charges/{charge}
          - name: list_refunds
            path: /v1/refunds
            fixedArgs: {limit: 100}
  facts:
    - name: charge
      tool: get_charge
      args: {charge: $args.charge}
      forTools: [refund]
  operations:
    budgets: [{id: refunds, currency: USD, limit: 500000}]
    reconcileAfterSeconds: 60
    tools:
      - tool: refund
        budget: refunds
        idFrom: $args.charge
        # A refund has the currency of its charge, whatever the agent believes.
        currencyField: $facts.charge.currency
        # A search finds the refund even if Stripe's answer to the call was lost.
        reconcile:
          tool: list_refunds
          args: {charge: $args.charge}
          list: {path: data, nextPage: {starting_after: $last.id}}
          identityPath: metadata.custody_key
          statusPath: status
          confirmed: [succeeded]
          failed: [failed, canceled]
          pending: [pending, requires_action]
