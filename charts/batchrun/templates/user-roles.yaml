{{- /* Whoever may view, edit or administer a namespace may do the same with its runs and schedules. */}}
{{- if not .Values.namespaces }}
{{- $roles := dict
  "view" (dict "resources" (list "batchruns" "batchruns/status" "batchruns/scale" "batchschedules" "batchschedules/status" "batchlimits" "batchlimits/status") "verbs" (list "get" "list" "watch"))
  "edit" (dict "resources" (list "batchruns" "batchruns/scale" "batchschedules" "batchlimits") "verbs" (list "create" "update" "patch" "delete" "deletecollection"))
  "admin" (dict "resources" (list "batchruns/status" "batchschedules/status" "batchlimits/status") "verbs" (list "update" "patch")) }}
{{- range $role, $rule := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $.Release.Namespace }}-{{ include "batchrun.name" $ }}-{{ $role }}
  labels:
    {{- include "batchrun.labels" (list $ "operator") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - {{ set $rule "apiGroups" (list "batchrun.dev") | toJson }}
{{- end }}
{{- end }}
