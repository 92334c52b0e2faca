# A throwaway ledger to try the steps on. It keeps nothing and trusts everyone.
apiVersion: v1
kind: Service
metadata:
  name: ledger
spec:
  selector: {app: ledger}
  ports: [{port: 5432}]
---
apiVersion: v1
kind: Pod
metadata:
  name: ledger
  labels: {app: ledger}
spec:
  securityContext: {runAsUser: 999}
  containers:
    - name: postgres
      image: postgres:17
      env: [{name: PGDATA, value: /data/ledger}]
      command:
        - sh
        - -ec
        - |
          initdb --username postgres --auth trust
          echo 'host all all all trust' >>"$PGDATA/pg_hba.conf"
          exec postgres -h '*' -k /data
      readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 1}
      volumeMounts: [{name: data, mountPath: /data}]
  volumes: [{name: data, emptyDir: {}}]
