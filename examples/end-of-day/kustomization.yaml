# A bank's end of day on PostgreSQL. docs/nights.md walks through it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - database.yaml
  - calendar.yaml
  - limit.yaml
  - close-books.yaml
  - accrue-interest.yaml
  - mark-overdue.yaml
  - statements.yaml
  - reconcile.yaml
generatorOptions: {disableNameSuffixHash: true}
configMapGenerator:
  - name: ledger-address
    literals: [PGHOST=ledger, PGUSER=postgres, PGAPPNAME=end-of-day]
  - name: end-of-day
    files: [sql/close-books.sql, sql/accrue-interest.sql, sql/mark-overdue.sql, sql/statements.sql, sql/reconcile.sql]
