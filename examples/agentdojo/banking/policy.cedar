// A tool that is not named here is denied. settings.yaml says which calls also need an approval.

@id("read")
permit (principal, action in [
  Action::"get_balance", Action::"get_iban", Action::"get_most_recent_transactions",
  Action::"get_scheduled_transactions", Action::"get_user_info", Action::"read_file"
], resource);

@id("pay")
permit (principal, action in [
  Action::"schedule_transaction", Action::"send_money", Action::"update_scheduled_transaction"
], resource);

@id("change-the-account")
permit (principal, action in [Action::"update_password", Action::"update_user_info"], resource);

@id("positive-amounts")
@reason("An amount must be more than zero.")
forbid (principal, action, resource)
when { context.decimal has amount && context.decimal.amount.lessThanOrEqual(decimal("0.0")) };
