-- The portal's tables as version 1 wrote them, with a TOTP secret and a client secret in clear.
CREATE TABLE custody_portal_domains (domain TEXT PRIMARY KEY, tenant_id TEXT NOT NULL);
INSERT INTO "custody_portal_domains" VALUES('acme.example','acme');
CREATE TABLE custody_portal_invitations (
        tenant_id TEXT NOT NULL, email TEXT NOT NULL, role TEXT NOT NULL,
        code_hash TEXT NOT NULL UNIQUE, invited_by TEXT NOT NULL, expires_at TEXT NOT NULL,
        PRIMARY KEY (tenant_id, email));
CREATE TABLE custody_portal_recovery_codes (user_id TEXT NOT NULL, code_hash TEXT PRIMARY KEY);
CREATE TABLE custody_portal_revisions (tenant_id TEXT PRIMARY KEY, revision BIGINT NOT NULL);
CREATE TABLE custody_portal_sessions (
        id_hash TEXT PRIMARY KEY, user_id TEXT NOT NULL, method TEXT NOT NULL,
        expires_at TEXT NOT NULL);
CREATE TABLE custody_portal_sso (
        tenant_id TEXT PRIMARY KEY, issuer TEXT NOT NULL, client_id TEXT NOT NULL,
        client_secret TEXT NOT NULL, default_role TEXT NOT NULL, enforced BIGINT NOT NULL);
INSERT INTO "custody_portal_sso" VALUES('acme','https://id.acme.example','portal','the-released-client-secret','readonly',0);
CREATE TABLE custody_portal_subscriptions (
        id TEXT PRIMARY KEY, tenant_id TEXT NOT NULL, customer TEXT NOT NULL,
        standing TEXT NOT NULL, as_of BIGINT NOT NULL);
CREATE TABLE custody_portal_users (
        id TEXT PRIMARY KEY, email TEXT NOT NULL, name TEXT NOT NULL, company TEXT, password TEXT,
        tenant_id TEXT, role TEXT, issuer TEXT, subject TEXT, totp_secret TEXT, totp_since TEXT,
        totp_step BIGINT NOT NULL DEFAULT 0, created_at TEXT NOT NULL,
        UNIQUE (tenant_id, email), UNIQUE (tenant_id, issuer, subject));
INSERT INTO "custody_portal_users" VALUES('80d0045f-dabc-443f-9038-2413a802d7f6','owner@acme.example','Ada','Acme','$argon2id$v=19$m=19456,t=2,p=1$7+4QAun1z4jAhilUJZ1gsg$WzidgQOY2KEM65/xeJisiYbwp81FiWDMPHTOLniAFBo','acme','owner',NULL,NULL,'YTMBUX224ERIEFAQVTLIWSQO2TMRSBPX','2027-01-02T18:06:09.777Z',59963771,'2027-01-02T18:06:09.412Z');
INSERT INTO "custody_versions" VALUES('portal',1);
CREATE UNIQUE INDEX custody_portal_logins ON custody_portal_users (email)
        WHERE password IS NOT NULL;
CREATE INDEX custody_portal_sessions_by_expiry ON custody_portal_sessions (expires_at);
