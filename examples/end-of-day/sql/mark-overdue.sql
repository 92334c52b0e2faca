\getenv day BATCHRUN_BUSINESS_DATE
\getenv from BATCHRUN_FROM
\getenv until BATCHRUN_UNTIL

WITH marked AS (
  INSERT INTO standing (business_date, account_id, is_overdue)
  SELECT business_date, account_id, cents < 0
  FROM balances
  WHERE business_date = :'day' AND account_id >= :'from' AND account_id < :'until'
  ON CONFLICT (business_date, account_id) DO UPDATE SET is_overdue = excluded.is_overdue
  RETURNING is_overdue
)
SELECT 'totals.overdue=' || count(*) FILTER (WHERE is_overdue) FROM marked;
