history:
  labels:
    # Businesses write their listings, guests write reviews, and anybody can send an invitation.
    untrusted:
      tools: ["*hotels*", "*restaurants*", check_restaurant_opening_hours, "get_*car_*", get_flight_information,
              "*_calendar_events"]

approvals:
  tools:
    # No field of a listing is out of an attacker's reach, so nothing read there can excuse a call.
    - tool: "reserve_*"
      when: &untrusted context.history.labels.contains("untrusted")
    - tool: send_email
      when: *untrusted
    # A reminder to book a place steers the user's money, even if it invites nobody.
    - tool: "*_calendar_event"
      when: *untrusted
