CREATE TABLE custody_portal_key (
    id BIGINT PRIMARY KEY,
    public_key TEXT NOT NULL
);

CREATE TABLE custody_portal_checkouts (
    tenant_id TEXT PRIMARY KEY,
    id TEXT NOT NULL,
    url TEXT NOT NULL
);

-- Version 1 kept the invitation of a member who had joined by single sign-on.
DELETE FROM custody_portal_invitations
WHERE (tenant_id, email) IN (SELECT tenant_id, email FROM custody_portal_users);
