\getenv totals BATCHRUN_UPSTREAM_TOTALS

SELECT 'totals.interest=' || agreed(
  (:'totals'::json -> 'accrue-interest' ->> 'interest')::bigint,
  (:'totals'::json -> 'statements' ->> 'interest')::bigint
);
