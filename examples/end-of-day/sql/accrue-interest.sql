\getenv day BATCHRUN_BUSINESS_DATE
\getenv from BATCHRUN_FROM
\getenv until BATCHRUN_UNTIL

WITH accrued AS (
  INSERT INTO interest (day, account, cents)
  SELECT day, account, round(greatest(cents, 0) * rate_of(currency) / 365)
  FROM balances JOIN accounts ON accounts.id = account
  WHERE day = :'day' AND account >= :'from' AND account < :'until'
  ON CONFLICT (day, account) DO UPDATE SET cents = excluded.cents
  RETURNING cents
)
SELECT 'totals.interest=' || coalesce(sum(cents), 0) FROM accrued;
