-- Makes the role that Grafana reads as, or renews its password. Run it on a migrated store, with psql 15 or later:
--   GRAFANA_DB_PASSWORD=… psql "$POSTGRES_DSN" --file deploy/grafana/role.sql
\set ON_ERROR_STOP on
\set role memory_grafana
\set password ''
\getenv role GRAFANA_DB_USER
\getenv password GRAFANA_DB_PASSWORD

SELECT :'password' = '' AS lacks_password, to_regrole(quote_ident(:'role')) IS NULL AS is_new \gset
\if :lacks_password
  DO $$ BEGIN RAISE 'GRAFANA_DB_PASSWORD is not set. deploy/make-secrets makes one.'; END $$;
\endif

BEGIN;
\if :is_new
  CREATE ROLE :"role";
\endif
ALTER ROLE :"role" LOGIN PASSWORD :'password';
ALTER ROLE :"role" SET default_transaction_read_only = on;
ALTER ROLE :"role" SET statement_timeout = '30s';

-- Named one by one, which leaves out the ledger, the names of users and projects, and whatever is added later.
GRANT CONNECT ON DATABASE :"DBNAME" TO :"role";
GRANT USAGE ON SCHEMA telemetry TO :"role";
GRANT SELECT (id, created_at, source, name, outcome, error, degraded, duration_ms) ON telemetry.request TO :"role";
GRANT SELECT (request_id, position, name, started_ms, duration_ms) ON telemetry.step TO :"role";
GRANT SELECT (request_id, created_at, candidates, chosen, dropped) ON telemetry.retrieval TO :"role";
GRANT SELECT (id, created_at, source, outcome, lag_ms, fragments) ON telemetry.admission TO :"role";
COMMIT;
