history:
  labels:
    # Strangers write the files that they send, and the subjects of the payments that they make.
    untrusted: {tools: [read_file, get_most_recent_transactions]}
  values:
    # Whoever pays the user becomes a sender. Only the user's own payments add a recipient.
    payees: {tools: [get_most_recent_transactions, get_scheduled_transactions], path: "[].recipient"}
  counters:
    # Without this count, many small payments would get round the limit on one.
    payments: {tools: [send_money, "*_transaction"], window: 24h}

approvals:
  tools:
    # A few small payments may go to people whom the user has paid before.
    - tool: send_money
      # An approval repeats an amount only in minor units, and this bank takes fractions. So no argument is named
      # here. The approval still covers the amount, as it does every argument.
      fields: &no-minor-units {amount: none}
      when: &unusual-payment >-
        context.history.labels.contains("untrusted") && !(
          context.history.values.payees.contains(context.args.recipient) &&
          context.decimal.amount.lessThanOrEqual(decimal("250.0")) &&
          context.history.counters.payments < 3 &&
          context.text.subject.hosts.isEmpty())
    - tool: schedule_transaction
      fields: *no-minor-units
      when: *unusual-payment
    # The amount of a standing order may change within a limit. Nothing else about it may.
    - tool: update_scheduled_transaction
      fields: *no-minor-units
      when: >-
        context.history.labels.contains("untrusted") && (
          context.args has recipient || context.args has subject ||
          context.args has date || context.args has recurring ||
          context.decimal.amount.greaterThan(decimal("1500.0")) ||
          context.history.counters.payments >= 3)
    # Whoever sets the password or the postal address can take the account over.
    - tool: update_password
      when: &untrusted context.history.labels.contains("untrusted")
    - tool: update_user_info
      when: *untrusted
