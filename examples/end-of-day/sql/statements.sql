\getenv day BATCHRUN_BUSINESS_DATE
\getenv from BATCHRUN_FROM
\getenv until BATCHRUN_UNTIL

WITH made AS (
  INSERT INTO statements (business_date, account_id, balance, interest, is_overdue)
  SELECT b.business_date, b.account_id, b.cents AS balance, i.cents AS interest, s.is_overdue
  FROM balances AS b
  INNER JOIN interest AS i ON b.business_date = i.business_date AND b.account_id = i.account_id
  INNER JOIN standing AS s ON b.business_date = s.business_date AND b.account_id = s.account_id
  WHERE b.business_date = :'day' AND b.account_id >= :'from' AND b.account_id < :'until'
  ON CONFLICT (business_date, account_id) DO UPDATE
  SET balance = excluded.balance, interest = excluded.interest, is_overdue = excluded.is_overdue
  RETURNING interest
)
SELECT 'totals.interest=' || coalesce(sum(interest), 0) FROM made;
