-- A made-up bank of 20,000 accounts. Two are in gold, for which there is no rate yet.
CREATE TABLE accounts (id bigint PRIMARY KEY, currency text NOT NULL);
CREATE TABLE postings (account_id bigint REFERENCES accounts, business_date date NOT NULL, cents bigint NOT NULL);
CREATE INDEX ON postings (account_id);
CREATE TABLE rates (currency text PRIMARY KEY, yearly numeric NOT NULL);
CREATE TABLE balances (business_date date, account_id bigint, cents bigint NOT NULL, PRIMARY KEY (business_date, account_id));
CREATE TABLE interest (business_date date, account_id bigint, cents bigint NOT NULL, PRIMARY KEY (business_date, account_id));
CREATE TABLE standing (business_date date, account_id bigint, is_overdue boolean NOT NULL, PRIMARY KEY (business_date, account_id));
CREATE TABLE statements (
  business_date date, account_id bigint, balance bigint NOT NULL, interest bigint NOT NULL, is_overdue boolean NOT NULL,
  PRIMARY KEY (business_date, account_id)
);

CREATE FUNCTION rate_of(wanted text) RETURNS numeric STABLE LANGUAGE plpgsql AS $$
DECLARE rate numeric := (SELECT yearly FROM rates WHERE currency = wanted);
BEGIN
  IF rate IS NULL THEN RAISE 'no rate for %', wanted; END IF;
  RETURN rate;
END $$;

CREATE FUNCTION agreed(accrued bigint, stated bigint) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
  IF (accrued = stated) IS NOT TRUE THEN RAISE 'accrued %, but the statements show %', accrued, stated; END IF;
  RETURN accrued;
END $$;

INSERT INTO accounts SELECT id, CASE WHEN id IN (3500, 17042) THEN 'XAU' ELSE 'USD' END FROM generate_series(1, 20000) AS id;
INSERT INTO postings SELECT id, '2020-01-01', CASE WHEN id % 10 = 0 THEN -50000 ELSE 3650000 END FROM accounts;
INSERT INTO rates VALUES ('USD', 0.05);
