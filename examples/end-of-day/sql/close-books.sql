-- Every step overwrites its own rows, so a retry, a rerun and a redo are all safe.
\getenv day BATCHRUN_BUSINESS_DATE
\getenv from BATCHRUN_FROM
\getenv until BATCHRUN_UNTIL

WITH closed AS (
  INSERT INTO balances (day, account, cents)
  SELECT :'day', accounts.id, coalesce(sum(postings.cents), 0)
  FROM accounts LEFT JOIN postings ON postings.account = accounts.id AND postings.day <= :'day'
  WHERE accounts.id >= :'from' AND accounts.id < :'until'
  GROUP BY accounts.id
  ON CONFLICT (day, account) DO UPDATE SET cents = excluded.cents
  RETURNING cents
)
SELECT 'totals.accounts=' || count(*) FROM closed;
