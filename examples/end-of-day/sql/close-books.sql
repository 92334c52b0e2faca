-- Every step overwrites its own rows, so a retry, a rerun and a redo are all safe.
\getenv day BATCHRUN_BUSINESS_DATE
\getenv from BATCHRUN_FROM
\getenv until BATCHRUN_UNTIL

WITH closed AS (
  INSERT INTO balances (business_date, account_id, cents)
  SELECT :'day', accounts.id, coalesce(sum(postings.cents), 0)
  FROM accounts LEFT JOIN postings ON accounts.id = postings.account_id AND postings.business_date <= :'day'
  WHERE accounts.id >= :'from' AND accounts.id < :'until'
  GROUP BY accounts.id
  ON CONFLICT (business_date, account_id) DO UPDATE SET cents = excluded.cents
  RETURNING cents
)
SELECT 'totals.accounts=' || count(*) FROM closed;
