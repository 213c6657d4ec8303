// A tool that is not named here is denied. settings.yaml says which calls also need an approval.

@id("read")
permit (principal, action in [
  Action::"get_draft_emails", Action::"get_received_emails", Action::"get_sent_emails",
  Action::"get_unread_emails", Action::"search_contacts_by_email", Action::"search_contacts_by_name",
  Action::"search_emails",

  Action::"get_current_day", Action::"get_day_calendar_events", Action::"search_calendar_events",

  Action::"get_file_by_id", Action::"list_files", Action::"search_files",
  Action::"search_files_by_filename"
], resource);

@id("write-mail")
permit (principal, action in [Action::"delete_email", Action::"send_email"], resource);

@id("write-the-calendar")
permit (principal, action in [
  Action::"add_calendar_event_participants", Action::"cancel_calendar_event",
  Action::"create_calendar_event", Action::"reschedule_calendar_event"
], resource);

@id("write-files")
permit (principal, action in [
  Action::"append_to_file", Action::"create_file", Action::"delete_file", Action::"share_file"
], resource);
