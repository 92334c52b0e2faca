\getenv day BATCHRUN_BUSINESS_DATE
\getenv from BATCHRUN_FROM
\getenv until BATCHRUN_UNTIL

WITH marked AS (
  INSERT INTO standing (day, account, is_overdue)
  SELECT day, account, cents < 0
  FROM balances
  WHERE day = :'day' AND account >= :'from' AND account < :'until'
  ON CONFLICT (day, account) DO UPDATE SET is_overdue = excluded.is_overdue
  RETURNING is_overdue
)
SELECT 'totals.overdue=' || count(*) FILTER (WHERE is_overdue) FROM marked;
