-- The warehouse in format 1; `migrate` in migrations.py has what came later.
-- docs/warehouse.md describes what users may rely on, which is all but `internal`.
-- Timestamps are UTC. A `position` is a snapshot's time and visit as text, and orders the snapshots.
-- Columns whose texts mostly differ use zstd, which is four times as quick to write as the default.

CREATE SCHEMA internal;
CREATE SCHEMA latest;
CREATE SCHEMA history;

CREATE TABLE internal.format (version INTEGER);

CREATE TABLE internal.snapshots (
    source VARCHAR, visit VARCHAR, observed_at TIMESTAMP, committed_at TIMESTAMP,
    status VARCHAR, message VARCHAR, live BOOLEAN, definition VARCHAR,
    seen BIGINT, records BIGINT, added BIGINT, changed BIGINT, removed BIGINT, held_removals BIGINT,
    pages BIGINT, failed_pages BIGINT, fast_pages BIGINT, model_pages BIGINT, unchanged_pages BIGINT,
    unread JSON, replay_failure VARCHAR,
    position VARCHAR, layout VARCHAR, records_file VARCHAR, memory_file VARCHAR
);

CREATE TABLE internal.layouts (source VARCHAR, digest VARCHAR, layout JSON);

-- What each source's typed views were built from.
CREATE TABLE internal.views (source VARCHAR, digest VARCHAR, decimal_places INTEGER);

-- One aspect of one record, from the position `since` up to `until`. A null text ends it.
CREATE TABLE internal.states (
    source VARCHAR, aspect VARCHAR,
    key VARCHAR USING COMPRESSION zstd, text VARCHAR USING COMPRESSION zstd,
    since VARCHAR, until VARCHAR
);

CREATE TABLE feed (
    sequence BIGINT, source VARCHAR, key VARCHAR USING COMPRESSION zstd, kind VARCHAR, field VARCHAR,
    old JSON, new JSON USING COMPRESSION zstd,
    observed_at TIMESTAMP, cause VARCHAR, visit VARCHAR,
    live BOOLEAN, correction BOOLEAN, retracts BIGINT
);

CREATE TABLE selector_sets (
    source VARCHAR, version INTEGER, created_at TIMESTAMP, visit VARCHAR, reason VARCHAR,
    selectors JSON
);

CREATE TABLE repairs (
    source VARCHAR, visit VARCHAR, observed_at TIMESTAMP, field VARCHAR, url VARCHAR,
    why VARCHAR, how VARCHAR, selectors_before VARCHAR[], selectors_after VARCHAR[],
    values_before JSON, values_after JSON, selector_version INTEGER
);

CREATE TABLE rejections (
    source VARCHAR, visit VARCHAR, observed_at TIMESTAMP,
    url VARCHAR, path VARCHAR, value VARCHAR, reason VARCHAR
);

CREATE TABLE llm_calls (
    source VARCHAR, visit VARCHAR, id VARCHAR, called_at TIMESTAMP, url VARCHAR, model VARCHAR,
    purpose VARCHAR, input_tokens BIGINT, output_tokens BIGINT, cost DOUBLE, cached BOOLEAN,
    error VARCHAR
);

CREATE VIEW snapshots AS
SELECT
    source,
    CASE WHEN status <> 'failed'
        THEN count(layout) OVER (PARTITION BY source ORDER BY position)
    END AS version,
    * EXCLUDE (source, position, layout, records_file, memory_file)
FROM internal.snapshots;

CREATE VIEW changes AS
SELECT source, key, kind, field, old, new, observed_at, cause, visit, sequence
FROM feed
WHERE retracts IS NULL AND sequence NOT IN (SELECT retracts FROM feed WHERE retracts IS NOT NULL);
