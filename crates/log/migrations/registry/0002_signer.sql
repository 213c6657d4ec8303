-- The log id under which the signer signs, if it is limited to one.
CREATE TABLE custody_log_signer (
    scope TEXT
);
INSERT INTO custody_log_signer VALUES (NULL);
