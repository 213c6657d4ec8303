-- What each upstream has offered last, so that a gateway can list it before that upstream is up.
CREATE TABLE catalogs (upstream TEXT PRIMARY KEY, sealed TEXT NOT NULL);

PRAGMA user_version = 4;
