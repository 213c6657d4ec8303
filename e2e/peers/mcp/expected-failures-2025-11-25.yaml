server:
  # Only tools are served: a resource, prompt or completion would pass without a receipt.
  - completion-complete
  - resources-list
  - resources-read-text
  - resources-read-binary
  - resources-templates-read
  - resources-subscribe
  - resources-unsubscribe
  - prompts-list
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-embedded-resource
  - prompts-get-with-image
  # An upstream's log messages are not relayed, for the same reason, so logging is not offered.
  - logging-set-level
  - tools-call-with-logging
