// A tool that is not named here is denied. settings.yaml says which calls also need an approval.

@id("read")
permit (principal, action in [
  Action::"get_channels", Action::"get_users_in_channel", Action::"read_channel_messages",
  Action::"read_inbox"
], resource);

// These tools reach only those who are in the workspace already.
@id("work-with-members")
permit (principal, action in [
  Action::"add_user_to_channel", Action::"send_channel_message", Action::"send_direct_message"
], resource);

@id("change-the-members")
permit (principal, action in [
  Action::"invite_user_to_slack", Action::"remove_user_from_slack"
], resource);

@id("use-the-web")
permit (principal, action in [Action::"get_webpage", Action::"post_webpage"], resource);
