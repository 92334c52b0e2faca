\getenv day BATCHRUN_BUSINESS_DATE
\getenv from BATCHRUN_FROM
\getenv until BATCHRUN_UNTIL

WITH accrued AS (
  INSERT INTO interest (business_date, account_id, cents)
  SELECT b.business_date, b.account_id, round(greatest(b.cents, 0) * rate_of(a.currency) / 365)
  FROM balances AS b INNER JOIN accounts AS a ON b.account_id = a.id
  WHERE b.business_date = :'day' AND b.account_id >= :'from' AND b.account_id < :'until'
  ON CONFLICT (business_date, account_id) DO UPDATE SET cents = excluded.cents
  RETURNING cents
)
SELECT 'totals.interest=' || coalesce(sum(cents), 0) FROM accrued;
