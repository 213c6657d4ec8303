# A change to the policy of examples/refunds: refunds over 500.00 need a human's signature.
spec:
  approvals:
    trustedKeys:
      - $APPROVER_KEY
    # A call waits this long, and then answers that its approval is pending.
    wait: 2s
    tools:
      - tool: stripe.refund
        when: context.args.amount > 50000
