server:
  # This check answers a question before it was asked, and warns unless that answer counts. The gateway
  # passes on no such answer, because a server could take it for a person's confirmation.
  - input-required-result-ignore-extra-params
