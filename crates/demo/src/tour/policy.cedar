// A call is denied unless a rule permits it. Amounts are in cents.

@id("look-up-customers")
permit (principal, action == Action::"customer.lookup", resource);

@id("refund-verified-customers")
permit (principal, action == Action::"stripe.refund", resource)
when { context.facts.customer.verified };

@id("refund-limit")
forbid (principal, action == Action::"stripe.refund", resource)
when { context.args.amount > 100000 };
