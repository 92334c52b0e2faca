# One calendar for all the steps. These dates are made up.
apiVersion: v1
kind: ConfigMap
metadata:
  name: bank-calendar
data:
  holidays: |
    2027-02-05
    2027-02-08  # a comment is fine
    2027-10-01
  workdays: |
    2027-02-20
  validUntil: "2027-12-31"
