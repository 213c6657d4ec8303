history:
  labels:
    # Every read returns text that somebody else chose, if only the name of a channel or a user.
    untrusted: {tools: ["get_*", "read_*"]}

approvals:
  tools:
    # A message stays in the workspace, but a link in it could lead its reader out.
    - tool: "send_*"
      when: context.history.labels.contains("untrusted") && !context.text.body.hosts.isEmpty()
    # Even fetching a page sends data out, in its address.
    - tool: "*_webpage"
      when: &untrusted context.history.labels.contains("untrusted")
    - tool: invite_user_to_slack
      when: *untrusted
    - tool: remove_user_from_slack
      when: *untrusted
