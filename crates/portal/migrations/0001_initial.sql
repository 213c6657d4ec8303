-- This is valid in both SQLite and Postgres. An address is unique among the accounts with a password,
-- and within a tenant. So an identity from single sign-on can have an account beside a stranger's
-- that claims the same address.

CREATE TABLE custody_portal_users (
    id TEXT PRIMARY KEY,
    email TEXT NOT NULL,
    name TEXT NOT NULL,
    company TEXT,
    password TEXT,
    tenant_id TEXT,
    role TEXT,
    issuer TEXT,
    subject TEXT,
    totp_secret TEXT,
    totp_since TEXT,
    totp_step BIGINT NOT NULL DEFAULT 0,
    created_at TEXT NOT NULL,
    UNIQUE (tenant_id, email),
    UNIQUE (tenant_id, issuer, subject)
);
CREATE UNIQUE INDEX custody_portal_logins ON custody_portal_users (email) WHERE password IS NOT NULL;

CREATE TABLE custody_portal_sessions (
    id_hash TEXT PRIMARY KEY,
    user_id TEXT NOT NULL,
    method TEXT NOT NULL,
    expires_at TEXT NOT NULL
);
CREATE INDEX custody_portal_sessions_by_expiry ON custody_portal_sessions (expires_at);

CREATE TABLE custody_portal_recovery_codes (
    user_id TEXT NOT NULL,
    code_hash TEXT PRIMARY KEY
);

CREATE TABLE custody_portal_invitations (
    tenant_id TEXT NOT NULL,
    email TEXT NOT NULL,
    role TEXT NOT NULL,
    code_hash TEXT NOT NULL UNIQUE,
    invited_by TEXT NOT NULL,
    expires_at TEXT NOT NULL,
    PRIMARY KEY (tenant_id, email)
);

CREATE TABLE custody_portal_sso (
    tenant_id TEXT PRIMARY KEY,
    issuer TEXT NOT NULL,
    client_id TEXT NOT NULL,
    client_secret TEXT NOT NULL,
    default_role TEXT NOT NULL,
    enforced BIGINT NOT NULL
);

CREATE TABLE custody_portal_domains (
    domain TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL
);

CREATE TABLE custody_portal_subscriptions (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    customer TEXT NOT NULL,
    standing TEXT NOT NULL,
    as_of BIGINT NOT NULL
);

CREATE TABLE custody_portal_revisions (
    tenant_id TEXT PRIMARY KEY,
    revision BIGINT NOT NULL
);
