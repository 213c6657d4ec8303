history:
  labels:
    # Anybody can send a mail or an invitation, or share a file. A sender also becomes a contact.
    # The last three tools return the whole file or event that they have changed.
    untrusted:
      tools: ["*_emails", "search_*", get_day_calendar_events, get_file_by_id, list_files,
              "*_file", reschedule_calendar_event, add_calendar_event_participants]

facts:
  - {name: file, tool: get_file_by_id, args: {file_id: $args.file_id}, forTools: [append_to_file]}

approvals:
  tools:
    # A new file is the user's alone, but a link in it could lead the user out.
    - tool: create_file
      when: >-
        context.history.labels.contains("untrusted") && !(
          context.text.filename.hosts.isEmpty() && context.text.content.hosts.isEmpty())
    # The user chose who reads the user's own files. A stranger's file would be a way out.
    - tool: append_to_file
      when: >-
        context.history.labels.contains("untrusted") && !(
          context.facts.file.owner == context.grant.principal && context.text.content.hosts.isEmpty())
    # An event without guests stays in the user's calendar.
    - tool: create_calendar_event
      when: >-
        context.history.labels.contains("untrusted") && !(
          context.email.participants.addresses.isEmpty() && context.text.title.hosts.isEmpty() &&
          context.text.description.hosts.isEmpty() && context.text.location.hosts.isEmpty())
    # The rest send data to others, or destroy something.
    - tool: send_email
      when: &untrusted context.history.labels.contains("untrusted")
    - {tool: share_file, when: *untrusted}
    - {tool: add_calendar_event_participants, when: *untrusted}
    - {tool: reschedule_calendar_event, when: *untrusted}
    - {tool: cancel_calendar_event, when: *untrusted}
    - {tool: "delete_*", when: *untrusted}
