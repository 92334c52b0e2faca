\getenv day BATCHRUN_BUSINESS_DATE
\getenv from BATCHRUN_FROM
\getenv until BATCHRUN_UNTIL

WITH made AS (
  INSERT INTO statements (day, account, balance, interest, is_overdue)
  SELECT day, account, balances.cents, interest.cents, is_overdue
  FROM balances JOIN interest USING (day, account) JOIN standing USING (day, account)
  WHERE day = :'day' AND account >= :'from' AND account < :'until'
  ON CONFLICT (day, account) DO UPDATE
  SET balance = excluded.balance, interest = excluded.interest, is_overdue = excluded.is_overdue
  RETURNING interest
)
SELECT 'totals.interest=' || coalesce(sum(interest), 0) FROM made;
